-- URLs that wait for another try.
--
--   job:<id>:retries:<cause>  the URLs, by when they are due
--   retries                   "<job> <cause>" for each of those sets, by its earliest
--   recalling                 the sets that a recall has yet to scan, scored by their cursors

local budgets = require('budgets')
local context = require('context')
local jobs = require('jobs')
local queues = require('queues')

local call, now, key, job_key = redis.call, context.now, context.key, context.job_key
local delays = {}

-- One that will only end waits for nothing.
function delays.add(job, url, cause, delay)
  local time = (job.out_of_time or budgets.orders(url.domain).blocked) and now or now + delay
  local member = cmsgpack.pack({ url.domain, url.origin, url.rank, url.lost, url.task })
  call('ZADD', job_key(job.id, 'retries:', cause), time, member)
  call('SADD', job_key(job.id, 'causes'), cause)
  call('ZADD', key('retries'), 'LT', time, job.id .. ' ' .. cause)
  context.wakes.tickets = true
end

-- Makes the retries of a blocked domain, or of a job that is out of time, due: in their order, and a
-- chunk at a time. Returns whether there are more.
function delays.recall_some()
  local recalling, work = key('recalling'), 0
  while work < LIMIT.CHUNK do
    local set = call('ZREVRANGE', recalling, 0, 0, 'WITHSCORES')
    if not set[1] then
      return false
    end
    local id, cause = set[1]:match('^(%S+) (.+)$')
    local delayed, out_of_time = job_key(id, 'retries:', cause), (jobs.find(id) or {}).out_of_time
    local scan = call('ZSCAN', delayed, set[2], 'COUNT', LIMIT.CHUNK)
    for i = 1, #scan[2], 2 do
      local time = tonumber(scan[2][i + 1])
      if time > now and (out_of_time or budgets.orders(cmsgpack.unpack(scan[2][i])[1]).blocked) then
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

function delays.recall_of(job)
  for _, cause in ipairs(call('SMEMBERS', job_key(job.id, 'causes'))) do
    call('ZADD', key('recalling'), 0, job.id .. ' ' .. cause)
  end
  delays.recall_some()
end

function delays.recall_all()
  call('ZUNIONSTORE', key('recalling'), 1, key('retries'), 'WEIGHTS', 0)
  delays.recall_some()
end

-- Puts those that are due back in their queues.
function delays.end_due()
  for _ = 1, LIMIT.CHUNK do
    local time, name = context.earliest(key('retries'))
    if time > now then
      return
    end
    local id, cause = name:match('^(%S+) (.+)$')
    local job, delayed = jobs.find(id), job_key(id, 'retries:', cause)
    local member = not jobs.has_ended(job) and call('ZPOPMIN', delayed)[1]
    if member then
      local url = cmsgpack.unpack(member)
      queues.put_back(job, { domain = url[1], origin = url[2], rank = url[3], lost = url[4], task = url[5] })
    end
    time = member and context.earliest(delayed) or NEVER
    if time < NEVER then
      call('ZADD', key('retries'), time, name)
    else
      call('ZREM', key('retries'), name)
    end
  end
end

return delays
