-- Where URLs wait. A line is a list of one job's URLs with the same origin and rank; each item is
-- one character and the task. The character is `0` for a URL that has never had a ticket, and
-- otherwise counts its lost claims from `a`.
--
--   ready                  domains, by when they may have work
--   turns:<domain>         jobs, by priority and then in turn
--   job:<id>:lines:<domain>  "<rank> <origin>", by rank
--   parked:<origin>        "<job> <rank> <origin>": lines that wait for their origin
--   naps:<domain>          origins and jobs, by when they come back
--
-- A line that is not empty is in exactly one of `lines` and `parked`.

-- Scores within one priority. They start again whenever a domain runs out of such jobs.
local BAND = 2 ^ 40
local NONE_LOST = ('a'):byte()

local function line_key(job_id, line)
  return prefix .. 'job:' .. job_id .. ':line:' .. line
end

local function make_ready(domain)
  call('ZADD', key('ready'), 'LT', now, domain)
  stirred = true
end

local function last_turn(job, turns)
  local first = (0 - job.rules.priority) * BAND
  local last = call('ZREVRANGEBYSCORE', turns, first + BAND - 1, first, 'WITHSCORES', 'LIMIT', 0, 1)
  return (tonumber(last[2]) or first) + 1
end

local function join_turns(job, domain)
  local turns = key('turns:' .. domain)
  call('ZADD', turns, 'NX', last_turn(job, turns), job.id)
  make_ready(domain)
end

local function open_line(job, domain, line)
  call('ZADD', job_key(job.id, 'lines:' .. domain), line:match('^%d+'), line)
  if is_runnable(job) then
    join_turns(job, domain)
  end
end

local function return_to_line(job, url)
  local line = url.rank .. ' ' .. url.origin
  if call('LPUSH', line_key(job.id, line), string.char(NONE_LOST + url.lost) .. url.task) == 1 then
    open_line(job, url.domain, line)
  end
end

local function nap_job(job, domain, time)
  call('ZREM', key('turns:' .. domain), job.id)
  call('ZADD', key('naps:' .. domain), time, job.id)
end

local function park_line(job, domain, line, origin, time)
  call('ZREM', job_key(job.id, 'lines:' .. domain), line)
  call('RPUSH', key('parked:' .. origin), job.id .. ' ' .. line)
  call('SADD', job_key(job.id, 'parked'), line)
  call('ZADD', key('naps:' .. domain), time, origin)
end

-- Returns how many lines it moved.
local function unpark(domain, origin)
  local parked = call('LPOP', key('parked:' .. origin), LIMIT.VISIT) or {}
  for _, item in ipairs(parked) do
    local id, line = item:match('^(%S+) (.+)$')
    local job = find_job(id)
    if not has_ended(job) then
      call('SREM', job_key(id, 'parked'), line)
      open_line(job, domain, line)
    end
  end
  return #parked
end

local function end_naps(domain)
  local naps, moved = key('naps:' .. domain), 0
  -- A block ends the URLs of parked lines too.
  local ended = orders_for(domain).blocked and call('ZRANGE', naps, 0, LIMIT.VISIT - 1) or due(naps, LIMIT.VISIT)
  for _, sleeper in ipairs(ended) do
    local count = 1
    if sleeper:find('://', 1, true) then
      count = unpark(domain, sleeper)
    elseif is_runnable(find_job(sleeper)) then
      join_turns(find_job(sleeper), domain)
    end
    moved = moved + count
    if count < LIMIT.VISIT then
      call('ZREM', naps, sleeper)
    end
    if moved >= LIMIT.VISIT then
      break
    end
  end
  return moved
end

-- Something that the domain, the job or the origin waited for may have happened.
local function nudge(domain, job_id, origin)
  call('ZADD', key('naps:' .. domain), 'XX', 'LT', now, job_id or origin, now, origin)
  call('ZADD', key('ready'), 'XX', 'LT', now, domain)
  stirred = true
end

local function note_hold(domain, subject, cause, ends)
  call('ZADD', key('holds'), ends, domain .. ' ' .. subject .. ' ' .. cause)
end

-- Unsettled URLs, by job and domain. Changes are summed up until something reads them.
local unsettled_changes = {}

local function count_unsettled(job_id, domain, change)
  local changes = unsettled_changes[job_id] or {}
  unsettled_changes[job_id] = changes
  changes[domain] = (changes[domain] or 0) + change
end

local function write_unsettled()
  local backlog = key('backlog')
  for job_id, changes in pairs(unsettled_changes) do
    local domains = job_key(job_id, 'domains')
    for domain, change in pairs(changes) do
      if change ~= 0 then
        if call('HINCRBY', domains, domain, change) <= 0 then
          call('HDEL', domains, domain)
        end
        if tonumber(call('ZINCRBY', backlog, change, domain)) <= 0 then
          call('ZREM', backlog, domain)
        end
      end
    end
  end
  unsettled_changes = {}
end

-- Puts a job back in turn at its domains, a chunk at a time. `rejoining` holds the cursors.
local function rejoin(job_id, cursor)
  write_unsettled()
  local job = find_job(job_id)
  local scan = is_runnable(job) and call('HSCAN', job_key(job_id, 'domains'), cursor, 'COUNT', LIMIT.CHUNK)
  for i = 1, scan and #scan[2] or 0, 2 do
    join_turns(job, scan[2][i])
  end
  if scan and scan[1] ~= '0' then
    call('HSET', key('rejoining'), job_id, scan[1])
  else
    call('HDEL', key('rejoining'), job_id)
  end
end

-- A candidate is {mark, domain, origin, rank, task, is_redirect, changed, needs}.
local function is_in_scope(anchors, needs, known)
  for _, anchor in ipairs(needs) do
    if known[anchor] == nil then
      known[anchor] = call('SISMEMBER', anchors, anchor) == 1
    end
    if known[anchor] then
      return true
    end
  end
  return false
end

-- When an earlier run of an incremental job fetched it.
local function known_since(job, candidate)
  return job.rules.incremental and tonumber(call('HGET', job_key(job.id, 'known'), candidate[1])) or nil
end

local function take_if_new(job, seen, candidate)
  local counts, limit, known = job.counts, job.rules.max_pages, known_since(job, candidate)
  if known and known >= candidate[7] then
    return false
  end
  if limit and not candidate[6] and counts.accepted - counts.redirected >= limit then
    if not job.stopped_by and call('SISMEMBER', seen, candidate[1]) == 0 then
      job.stopped_by = 'max_pages'
    end
    return false
  end
  if call('SADD', seen, candidate[1]) == 0 then
    return false
  end
  counts.accepted = counts.accepted + 1
  counts.left_alone = counts.left_alone - (known and 1 or 0)
  counts.deepest = max(counts.deepest, candidate[4])
  counts.redirected = counts.redirected + (candidate[6] and 1 or 0)
  return true
end

-- Returns the positions of the candidates that are out of scope.
local function admit(job, admission)
  local anchors, seen = job_key(job.id, 'anchors'), job_key(job.id, 'seen')
  local out_of_scope, known, lines, in_order = {}, {}, {}, {}
  if admission.anchors[1] then
    call('SADD', anchors, unpack(admission.anchors))
  end
  for _, url in ipairs(admission.known) do
    job.counts.left_alone = job.counts.left_alone + call('HSET', job_key(job.id, 'known'), url[1], url[2])
  end
  for i, candidate in ipairs(admission.candidates) do
    if candidate[8] and not is_in_scope(anchors, candidate[8], known) then
      out_of_scope[#out_of_scope + 1] = i - 1
    elseif take_if_new(job, seen, candidate) then
      local name = candidate[4] .. ' ' .. candidate[3]
      local line = lines[name]
      if not line then
        line = { name = name, domain = candidate[2] }
        lines[name], in_order[#in_order + 1] = line, line
      end
      line[#line + 1] = '0' .. candidate[5]
    end
  end
  for _, line in ipairs(in_order) do
    count_unsettled(job.id, line.domain, #line)
    if call('RPUSH', line_key(job.id, line.name), unpack(line)) == #line then
      open_line(job, line.domain, line.name)
    end
  end
  save_job(job)
  return out_of_scope
end

function steps.Sift(step)
  local job, positions, anchors = find_job(step.job), {}, {}
  for i, candidate in ipairs(has_ended(job) and {} or step.candidates) do
    if (not candidate[8] or is_in_scope(job_key(job.id, 'anchors'), candidate[8], anchors))
        and not known_since(job, candidate) then
      positions[#positions + 1] = i - 1
    end
  end
  return positions
end

-- URLs that wait for another try: `job:<id>:retries:<cause>` by due time, and in `retries` the
-- earliest of each such set.
local function delay_url(job, url, cause, time)
  local member = pack({ url.domain, url.origin, url.rank, url.lost, url.task })
  call('ZADD', job_key(job.id, 'retries:' .. cause), time, member)
  call('SADD', job_key(job.id, 'causes'), cause)
  call('ZADD', key('retries'), 'LT', time, job.id .. ' ' .. cause)
end

-- Makes a blocked domain's retries due, in their order and a chunk at a time. `recalling` has the
-- sets that are left to scan, scored by their cursors. Returns whether there are more.
local function recall_blocked()
  local recalling, work = key('recalling'), 0
  while work < LIMIT.CHUNK do
    local set = call('ZREVRANGE', recalling, 0, 0, 'WITHSCORES')
    if not set[1] then
      return false
    end
    local id, cause = set[1]:match('^(%S+) (.+)$')
    local delayed = job_key(id, 'retries:' .. cause)
    local scan = call('ZSCAN', delayed, set[2], 'COUNT', LIMIT.CHUNK)
    for i = 1, #scan[2], 2 do
      local time = tonumber(scan[2][i + 1])
      if time > now and orders_for(unpack_value(scan[2][i])[1]).blocked then
        call('ZADD', delayed, time - LIMIT.RECALL, scan[2][i])
        call('ZADD', key('retries'), 'LT', time - LIMIT.RECALL, set[1])
      end
    end
    if scan[1] == '0' then
      call('ZREM', recalling, set[1])
    else
      call('ZADD', recalling, scan[1], set[1])
    end
    work = work + 1 + #scan[2] / 2
  end
  return true
end

local function end_delays()
  for _ = 1, LIMIT.CHUNK do
    local time, name = earliest(key('retries'))
    if time > now then
      return
    end
    local id, cause = name:match('^(%S+) (.+)$')
    local job, delayed = find_job(id), job_key(id, 'retries:' .. cause)
    local member = not has_ended(job) and call('ZPOPMIN', delayed)[1]
    if member then
      local url = unpack_value(member)
      return_to_line(job, { domain = url[1], origin = url[2], rank = url[3], lost = url[4], task = url[5] })
    end
    time = member and earliest(delayed) or NEVER
    if time < NEVER then
      call('ZADD', key('retries'), time, name)
    else
      call('ZREM', key('retries'), name)
    end
  end
end
