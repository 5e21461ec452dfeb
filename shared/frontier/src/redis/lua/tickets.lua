-- A ticket is claimed and renewed, and goes back if it is requeued or lapses.

local cache = require('cache')
local context = require('context')
local issued = require('issued')
local jobs = require('jobs')
local places = require('places')
local queues = require('queues')
local server = require('server')
local sites = require('sites')

local now = context.now
local tickets = {}

-- Returns the ticket's job, unless that has ended. After a permit, its grant and its release have done
-- all that the gates need.
function tickets.close(ticket, url, had_permit)
  issued.remove(ticket)
  if url.kind then
    places.hold(url, -1)
  end
  local job = jobs.find(url.job)
  if not had_permit then
    -- Imported here, since most tickets have had one.
    local gates = require('gates')
    local wake = require('wake')
    for _, gate in ipairs(gates.of_request(job, url.domain, url.origin)) do
      gates.end_lease(gate, 'pending', ticket)
    end
    wake.domain(url.domain, url.job, url.origin, true)
  end
  context.wakes.tickets = true
  return not jobs.has_ended(job) and job or nil
end

local function give_back(ticket, url)
  local job = tickets.close(ticket, url)
  if job then
    queues.put_back(job, url)
  end
end

function tickets.Claim(step)
  local url = issued.find(step.ticket)
  if not url or (url.claimant and url.claimant ~= step.claimant) then
    return nil
  end
  local job = jobs.find(url.job)
  if not jobs.is_runnable(job) then
    give_back(step.ticket, url)
    return nil
  end
  url.claimant = step.claimant
  issued.save(step.ticket, url)
  local site = sites.get(url.origin)
  return {
    job = url.job, domain = url.domain, origin = url.origin, task = url.task,
    epoch = server.epoch(), robots = sites.knows_robots(site) and site.robots or nil,
    round = job.round, now = now, cached = cache.read(step.cache_key),
  }
end

function tickets.Renew(step)
  for _, ticket in ipairs(step.tickets) do
    issued.renew(ticket)
  end
end

function tickets.Requeue(step)
  local url, retry = issued.find(step.ticket), step.retry
  local job = url and url.claimant == step.claimant and tickets.close(step.ticket, url)
  if job and retry then
    local delays = require('delays')
    url.task, url.rank = retry.task, retry.rank
    delays.add(job, url, retry.cause, job.out_of_time and now or now + retry.delay)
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
    local url = issued.find(lapsed[i])
    url.lost = url.lost + (url.claimant and 1 or 0)
    give_back(lapsed[i], url)
  end
  return #lapsed
end

return tickets
