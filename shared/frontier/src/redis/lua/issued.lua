-- The tickets that are out: `tickets` has each one's URL, and `deadlines` when it lapses. A batch reads
-- and writes them in a few commands for all of its steps.
--
-- A URL's `token_due` is when its domain's next token was due as it was dispatched.

local context = require('context')

local call, now = redis.call, context.now
local issued = { URLS = context.key('tickets'), DEADLINES = context.key('deadlines') }
-- A ticket is packed until it is needed, and false if it is not out.
local urls, changed, renewed = {}, {}, {}

local function pack(url)
  return cmsgpack.pack(url.job, url.domain, url.origin, url.rank, url.lost, url.task, url.kind, url.tenant,
    url.token_due, url.claimant)
end

function issued.unpack(packed)
  local job, domain, origin, rank, lost, task, kind, tenant, token_due, claimant = cmsgpack.unpack(packed)
  -- Format 1 packed the table itself.
  return not domain and job or {
    job = job, domain = domain, origin = origin, rank = rank, lost = lost, task = task, kind = kind, tenant = tenant,
    token_due = token_due, claimant = claimant,
  }
end

function issued.fetch(tickets)
  local values = call('HMGET', issued.URLS, unpack(tickets))
  for i = 1, #values do
    urls[tickets[i]] = values[i]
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
  if urls[ticket] == nil then
    urls[ticket] = call('HGET', issued.URLS, ticket)
  end
  return urls[ticket] ~= false
end

-- Its URL.
function issued.find(ticket)
  local url = urls[ticket] or issued.is_out(ticket) and urls[ticket]
  if type(url) == 'string' then
    url = issued.unpack(url)
    urls[ticket] = url
  end
  return url or nil
end

-- It also renews the ticket.
function issued.save(ticket, url)
  urls[ticket], changed[ticket] = url, true
end

function issued.remove(ticket)
  urls[ticket], changed[ticket] = false, true
end

function issued.renew(ticket)
  renewed[ticket] = true
end

local function append(list, first, second)
  local length = #list
  list[length + 1], list[length + 2] = first, second
end

-- Whatever reads the two keys themselves calls this first.
function issued.write()
  local deadline = context.digits(now + LIMIT.LAPSE)
  local fields, scores, later, gone = {}, {}, {}, {}
  for ticket in pairs(renewed) do
    append(later, deadline, ticket)
  end
  for ticket in pairs(changed) do
    if urls[ticket] then
      append(fields, ticket, pack(urls[ticket]))
      append(scores, deadline, ticket)
    else
      gone[#gone + 1] = ticket
    end
  end
  if gone[1] then
    call('HDEL', issued.URLS, unpack(gone))
    call('ZREM', issued.DEADLINES, unpack(gone))
  end
  if fields[1] then
    call('HSET', issued.URLS, unpack(fields))
    call('ZADD', issued.DEADLINES, unpack(scores))
  end
  if later[1] then
    call('ZADD', issued.DEADLINES, 'XX', unpack(later))
  end
  changed, renewed = {}, {}
end

context.on_finish(issued.write)

return issued
