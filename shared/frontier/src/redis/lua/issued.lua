-- The tickets that are out: `tickets` has each one's URL, and `deadlines` when it lapses. A batch reads
-- and writes them in a few commands for all of its steps.
--
-- A URL is a row of values, which stays packed as far as it can:
--
--   job, domain, task, origin  as a claim gives them
--   token_due, robots          as it was dispatched: when its domain's next token was due, and its robots.txt expires
--   rank, tenant, kind, lost
--   claimant                   once it has one

local context = require('context')

local call, now, pack, read = redis.call, context.now, cmsgpack.pack, cmsgpack.unpack_limit
local issued = { URLS = context.key('tickets'), DEADLINES = context.key('deadlines') }
-- `rows` has false for a ticket that is not out.
local rows, saved, renewed, gone = {}, {}, {}, {}

-- Format 1 packed a table.
local function row_of(stored)
  if stored:byte() >= 0x90 then
    return stored
  end
  local url = cmsgpack.unpack(stored)
  return pack(url.job, url.domain, url.task, url.origin, nil, nil, url.rank, nil, nil, url.lost)
    .. (url.claimant and pack(url.claimant) or '')
end

-- What comes before the task in a new ticket's row, and what comes after it.
function issued.around_task(job, domain, origin, token_due, robots, rank, kind, lost)
  return pack(job.id, domain), pack(origin, token_due, robots, rank, job.rules.tenant, kind, lost)
end

-- Also returns its claimant.
function issued.unpack(stored)
  local job, domain, task, origin, _, _, rank, tenant, kind, lost, claimant = cmsgpack.unpack(row_of(stored))
  return {
    job = job, domain = domain, task = task, origin = origin, rank = rank, tenant = tenant, kind = kind, lost = lost,
  }, claimant
end

function issued.fetch(tickets)
  local values = call('HMGET', issued.URLS, unpack(tickets))
  for i = 1, #values do
    rows[tickets[i]] = values[i]
  end
end

-- Whether this shard has given it out.
function issued.is_own(ticket)
  return not context.is_part or ticket:sub(-#context.suffix) == context.suffix
end

-- Its place among all that this shard has given out.
function issued.number(ticket)
  return issued.is_own(ticket) and tonumber(ticket:match('%.(%d+)'))
end

function issued.is_out(ticket)
  if rows[ticket] == nil then
    rows[ticket] = call('HGET', issued.URLS, ticket)
  end
  return rows[ticket] ~= false
end

-- Its URL and its claimant.
function issued.find(ticket)
  if rows[ticket] or issued.is_out(ticket) then
    return issued.unpack(rows[ticket])
  end
end

-- It also renews the ticket.
function issued.save(ticket, row)
  rows[ticket], saved[#saved + 1] = row, ticket
end

-- Returns the part of its row that a claim gives, and its job, domain, origin, `token_due` and `robots`. Nil if it is
-- not out, or is another's.
function issued.claim(ticket, claimant)
  if not (rows[ticket] or issued.is_out(ticket)) then
    return nil
  end
  local row = row_of(rows[ticket])
  local at, job, domain, _, origin = read(row, 4, 0)
  local _, token_due, robots, _, _, _, _, holder = read(row, 7, at)
  if not holder or holder == claimant then
    issued.save(ticket, holder and row or row .. pack(claimant))
    return row:sub(1, at), job, domain, origin, token_due, robots
  end
end

function issued.remove(ticket)
  rows[ticket], gone[#gone + 1] = false, ticket
end

function issued.renew(ticket)
  renewed[#renewed + 1] = ticket
end

-- The arguments of a ZADD that renews them.
local function with_deadlines(tickets)
  local scores, deadline = {}, context.digits(now + LIMIT.LAPSE)
  for i = 1, #tickets do
    scores[2 * i - 1], scores[2 * i] = deadline, tickets[i]
  end
  return unpack(scores)
end

local function write_saved()
  local fields, still_out, count = {}, {}, 0
  for i = 1, #saved do
    local ticket = saved[i]
    if rows[ticket] then
      count = count + 1
      still_out[count], fields[2 * count - 1], fields[2 * count] = ticket, ticket, rows[ticket]
    end
  end
  if count > 0 then
    call('HSET', issued.URLS, unpack(fields))
    call('ZADD', issued.DEADLINES, with_deadlines(still_out))
  end
end

-- Whatever reads the two keys themselves calls this first.
function issued.write()
  -- First, because a script that has removed something may go on writing at `maxmemory`.
  if gone[1] then
    call('HDEL', issued.URLS, unpack(gone))
    call('ZREM', issued.DEADLINES, unpack(gone))
  end
  if saved[1] then
    write_saved()
  end
  if renewed[1] then
    call('ZADD', issued.DEADLINES, 'XX', with_deadlines(renewed))
  end
  saved, renewed, gone = {}, {}, {}
end

context.on_finish(issued.write)

return issued
