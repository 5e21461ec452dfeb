-- Steps that only look: the load, an origin, and where a URL is.

local backlog = require('backlog')
local context = require('context')
local gates = require('gates')
local holds = require('holds')
local issued = require('issued')
local jobs = require('jobs')
local leases = require('leases')
local meta = require('meta')
local places = require('places')
local queues = require('queues')
local room = require('room')
local sites = require('sites')
local wake = require('wake')

local call, now, key, job_key = redis.call, context.now, context.key, context.job_key
local insight = {}

local function could_take(job_id, domain)
  local waiting = jobs.is_runnable(jobs.find(job_id)) and tonumber(call('HGET', job_key(job_id, 'domains'), domain))
  return waiting and math.min(waiting, (room.at_domain(domain))) or 0
end

-- Of `total` domains, by a sample of them. With no `job_id`, each one's first job counts.
local function estimate(sample, total, job_id)
  local sum = 0
  for _, domain in ipairs(sample) do
    local first = job_id or call('ZRANGE', key('turns:', domain), 0, 0)[1]
    sum = sum + (first and could_take(first, domain) or 0)
  end
  return sample[1] and math.floor(sum * total / #sample) or 0
end

function insight.ReadLoad()
  backlog.write()
  wake.write()
  local unserved, ready = 0, key('ready')
  if (meta.number('capacity') or 0) <= 0 then
    unserved = estimate(context.due(ready, LIMIT.CHUNK / 2), call('ZCOUNT', ready, '-inf', now))
  end
  for _, flow in ipairs(places.some_waiting()) do
    local sample = call('ZRANGE', flow.domains, 0, LIMIT.SAMPLED - 1)
    unserved = unserved + estimate(sample, flow.weight * call('ZCARD', flow.domains), flow.job)
  end
  return { unserved = unserved, holds = leases.count('holds') }
end

function insight.ReadOrigin(step)
  local site = sites.get(step.domain, step.origin)
  local host, throttle = gates.of_host(step.domain, step.origin), sites.throttle(site)
  return {
    rate = site.pace and site.pace.rate, host_rate = host and host.rate, throttled_rate = throttle and throttle.rate,
    down = holds.of_trouble(site, step.origin),
  }
end

local function is_sought(task, step)
  return task:sub(1, #step.needle) == step.needle
end

-- Queues and retries are searched from the tail, since their heads move as they are served.
local function search_queue(step, queue, from, to)
  local list = queues.key(step.job, queue.rank .. ' ' .. queue.origin)
  local items, length = call('LRANGE', list, 0 - to, -1 - from), call('LLEN', list)
  for i, item in ipairs(items) do
    local task = queues.read_item(item)
    if is_sought(task, step) then
      return { found = { task = task, claimed = false }, ahead = math.max(0, length - to) + i - 1 }
    end
  end
  return length > to and { next = to } or { ahead = length }
end

local function search_retries(step, cause, from, to)
  local items = call('ZREVRANGE', job_key(step.job, 'retries:', cause), from, to - 1, 'WITHSCORES')
  for i = 1, #items, 2 do
    local task = cmsgpack.unpack(items[i])[5]
    if is_sought(task, step) then
      return { found = { task = task, due = tonumber(items[i + 1]), claimed = false } }
    end
  end
  return { next = #items == 2 * (to - from) and to or nil }
end

local function search_tickets(step, cursor)
  issued.write()
  local scan = call('HSCAN', issued.URLS, cursor, 'COUNT', LIMIT.CHUNK)
  for i = 2, #scan[2], 2 do
    local url, claimant = issued.unpack(scan[2][i])
    if url.job == step.job and is_sought(url.task, step) then
      return { found = { task = url.task, claimed = claimant ~= nil } }
    end
  end
  return { next = scan[1] ~= '0' and tonumber(scan[1]) or nil }
end

function insight.Search(step)
  local from = step.cursor or 0
  if step.area == 'Tickets' then
    return search_tickets(step, from)
  elseif step.area.Queue then
    return search_queue(step, step.area.Queue, from, from + LIMIT.SEARCHED)
  end
  return search_retries(step, step.area.Retries, from, from + LIMIT.SEARCHED)
end

return insight
