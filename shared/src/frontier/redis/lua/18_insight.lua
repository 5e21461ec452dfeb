-- Steps that only look: the journal, the load, and where a URL is.

function steps.ReadJournal(step)
  write_journal()
  local oldest = tonumber(meta.journal) or 0
  local ends = oldest + call('LLEN', key('journal'))
  local first = min(max(step.from, oldest), ends)
  local items = step.count > 0 and call('LRANGE', key('journal'), first - oldest, first - oldest + step.count - 1) or {}
  -- The entries are packed already, so the two array headers of the reply are written by hand.
  local header = string.char(0xdc, floor(#items / 256), #items % 256)
  return { packed = string.char(0x94) .. pack(now, first, ends) .. header .. table.concat(items) }
end

function steps.TrimJournal(step)
  write_journal()
  local count = step.upto - (tonumber(meta.journal) or 0)
  if count > 0 and count <= call('LLEN', key('journal')) then
    call('LTRIM', key('journal'), count, -1)
    set_meta('journal', step.upto)
  end
end

function steps.ReadLoad()
  write_unsettled()
  local load = { unserved = 0, holds = live('holds') }
  local sample = due(key('ready'), LIMIT.CHUNK / 2)
  if sample[1] and (tonumber(meta.capacity) or 0) <= call('HLEN', key('tickets')) then
    for _, domain in ipairs(sample) do
      local first = call('ZRANGE', key('turns:' .. domain), 0, 0)[1]
      if first and is_runnable(find_job(first)) then
        local waiting = tonumber(call('HGET', job_key(first, 'domains'), domain)) or 0
        load.unserved = load.unserved + min(waiting, (room_at_domain(domain)))
      end
    end
    load.unserved = floor(load.unserved * call('ZCOUNT', key('ready'), '-inf', now) / #sample)
  end
  return load
end

function steps.ReadOrigin(step)
  local site = cell('site:' .. step.origin)
  local host, ease = host_gate(step.domain, step.origin), ease_at(step.origin)
  return {
    rate = site.pace and site.pace.rate, host_rate = host and host.rate, eased_rate = ease and ease.rate,
    down = trouble_as_hold(site, step.origin),
  }
end

function steps.HasSeen(step)
  return call('SISMEMBER', job_key(step.job, 'seen'), step.mark) == 1
end

local function is_sought(task, step)
  return task:sub(1, #step.needle) == step.needle
end

-- Lines and retries are searched from the tail, since their heads move as they are served.
local function search_line(step, line, from, to)
  local list = line_key(step.job, line.rank .. ' ' .. line.origin)
  local items, length = call('LRANGE', list, 0 - to, -1 - from), call('LLEN', list)
  for i, item in ipairs(items) do
    if is_sought(item:sub(2), step) then
      return { found = { task = item:sub(2), claimed = false }, ahead = max(0, length - to) + i - 1 }
    end
  end
  return length > to and { next = to } or { ahead = length }
end

local function search_retries(step, cause, from, to)
  local items = call('ZREVRANGE', job_key(step.job, 'retries:' .. cause), from, to - 1, 'WITHSCORES')
  for i = 1, #items, 2 do
    local task = unpack_value(items[i])[5]
    if is_sought(task, step) then
      return { found = { task = task, due = tonumber(items[i + 1]), claimed = false } }
    end
  end
  return { next = #items == 2 * (to - from) and to or nil }
end

local function search_tickets(step, cursor)
  local scan = call('HSCAN', key('tickets'), cursor, 'COUNT', LIMIT.CHUNK)
  for i = 2, #scan[2], 2 do
    local url = unpack_value(scan[2][i])
    if url.job == step.job and is_sought(url.task, step) then
      return { found = { task = url.task, claimed = url.claimant ~= nil } }
    end
  end
  return { next = scan[1] ~= '0' and tonumber(scan[1]) or nil }
end

function steps.Search(step)
  local from = step.cursor or 0
  if step.pile == 'Tickets' then
    return search_tickets(step, from)
  elseif step.pile.Line then
    return search_line(step, step.pile.Line, from, from + LIMIT.SEARCHED)
  end
  return search_retries(step, step.pile.Retries, from, from + LIMIT.SEARCHED)
end
