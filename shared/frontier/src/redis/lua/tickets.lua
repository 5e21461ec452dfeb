-- A ticket is claimed and renewed, and goes back if it is requeued or lapses.

local cache = require('cache')
local context = require('context')
local issued = require('issued')
local jobs = require('jobs')
local meta = require('meta')
local packed = require('packed')
local places = require('places')
local queues = require('queues')
local server = require('server')
local sites = require('sites')

local now = context.now
local tickets = {}
-- How the batch's replies to claims begin.
local claimed

-- Returns the ticket's job, unless that has ended. After a permit, its grant and its release have done
-- all that the gates need.
function tickets.close(ticket, url, had_permit)
  issued.remove(ticket)
  if url.kind then
    places.hold(url.kind, url.job, url.tenant, -1)
  end
  local job = jobs.find(url.job)
  if not had_permit then
    -- Imported here, since most tickets have had one.
    local gates = require('gates')
    local pending = require('pending')
    local wake = require('wake')
    local site = sites.get(url.domain, url.origin)
    for _, gate in ipairs(gates.of_request(job, url.domain, url.origin, site)) do
      pending.remove(gate, ticket)
    end
    wake.domain(url.domain, url.job, url.origin, not site.trouble)
  end
  if job and job.state == 'cancelled' and not job.expires then
    redis.call('HSET', context.job_key(job.id, 'left'), ticket, url.task)
  end
  return not jobs.has_ended(job) and job or nil
end

local function give_back(ticket, url)
  local job = tickets.close(ticket, url)
  if job then
    queues.put_back(job, url)
  end
end

function tickets.Claim(ticket, claimant, cache_key)
  local url, job_id, domain, origin, token_due, robots = issued.claim(ticket, claimant)
  if not url then
    return packed.NIL
  end
  local job = jobs.find(job_id)
  if not jobs.is_runnable(job) then
    give_back(ticket, (issued.find(ticket)))
    return packed.NIL
  end
  claimed = claimed or packed.struct(11) .. cmsgpack.pack(server.epoch(), now, meta.number('widenings') or 0)
  packed.send(claimed)
  packed.send(url)
  if (robots or 0) <= now then
    local site = sites.get(domain, origin)
    robots = sites.knows_robots(site) and site.robots or nil
  end
  local token_in = (token_due or now) - now
  return cmsgpack.pack(robots, job.round, cache.read(cache_key), token_in > 0 and token_in or 0)
end

function tickets.Renew(step)
  for _, ticket in ipairs(step.tickets) do
    issued.renew(ticket)
  end
end

function tickets.Requeue(step)
  local url, claimant = issued.find(step.ticket)
  local retry = step.retry
  local job = url and claimant == step.claimant and tickets.close(step.ticket, url)
  if job and retry then
    local delays = require('delays')
    url.task, url.rank = retry.task, retry.rank
    delays.add(job, url, retry.cause, retry.delay)
  elseif job then
    queues.put_back(job, url)
  end
end

-- Returns how many had passed their deadline.
function tickets.lapse()
  issued.write()
  local lapsed = context.due(issued.DEADLINES, LIMIT.CHUNK)
  -- Backwards, so that they return to their queues in the order in which they left.
  for i = #lapsed, 1, -1 do
    local url, claimant = issued.find(lapsed[i])
    url.lost = url.lost + (claimant and 1 or 0)
    give_back(lapsed[i], url)
  end
  return #lapsed
end

return tickets
