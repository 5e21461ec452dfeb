-- The tickets that are out: `tickets` has each one's URL, and `deadlines` when it lapses. A batch reads
-- and writes them in a few commands for all of its steps.
--
-- A URL is a row of values, which stays packed as far as it can:
--
--   job, domain, task, origin            as a claim gives them
--   rank, tenant, token_due, kind, lost  `token_due` is when its domain's next token was due as it was dispatched
--   claimant                             once it has one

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
  return pack(url.job, url.domain, url.task, url.origin, url.rank, nil, nil, nil, url.lost)
    .. (url.claimant and pack(url.claimant) or '')
end

-- What comes before the task in a new ticket's row, and what comes after it.
function issued.around_task(job, domain, origin, rank, token_due, kind, lost)
  return pack(job.id, domain), pack(origin, rank, job.rules.tenant, token_due, kind, lost)
end

-- Also returns its claimant.
function issued.unpack(stored)
  local job, domain, task, origin, rank, tenant, _, kind, lost, claimant = cmsgpack.unpack(row_of(stored))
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

-- Returns its job, its origin and its `token_due`, and the part of its row that a claim gives. Nil if it is not
-- out, or is another's.
function issued.claim(ticket, claimant)
  if not (rows[ticket] or issued.is_out(ticket)) then
    return nil
  end
  local row = row_of(rows[ticket])
  local at, job, _, _, origin = read(row, 4, 0)
  local _, _, _, token_due, _, _, holder = read(row, 6, at)
  if not holder or holder == claimant then
    issued.save(ticket, holder and row or row .. pack(claimant))
    return job, origin, token_due, row:sub(1, at)
  end
end

function issued.remove(ticket)
  rows[ticket], gone[#gone + 1] = false, ticket
end

function issued.renew(ticket)
  renewed[#renewed + 1] = ticket
end

local function write_saved(deadline)
  local fields, scores, length = {}, {}, 0
  for i = 1, #saved do
    local ticket = saved[i]
    if rows[ticket] then
      fields[length + 1], fields[length + 2] = ticket, rows[ticket]
      scores[length + 1], scores[length + 2], length = deadline, ticket, length + 2
    end
  end
  if length > 0 then
    call('HSET', issued.URLS, unpack(fields))
    call('ZADD', issued.DEADLINES, unpack(scores))
  end
end

local function write_renewed(deadline)
  local scores = {}
  for i = 1, #renewed do
    scores[2 * i - 1], scores[2 * i] = deadline, renewed[i]
  end
  call('ZADD', issued.DEADLINES, 'XX', unpack(scores))
end

-- Whatever reads the two keys themselves calls this first.
function issued.write()
  local deadline = context.digits(now + LIMIT.LAPSE)
  -- First, because a script that has removed something may go on writing at `maxmemory`.
  if gone[1] then
    call('HDEL', issued.URLS, unpack(gone))
    call('ZREM', issued.DEADLINES, unpack(gone))
  end
  if saved[1] then
    write_saved(deadline)
  end
  if renewed[1] then
    write_renewed(deadline)
  end
  saved, renewed, gone = {}, {}, {}
end

context.on_finish(issued.write)

return issued
