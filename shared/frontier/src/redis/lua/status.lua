-- Steps that only look at jobs.

local backlog = require('backlog')
local budgets = require('budgets')
local context = require('context')
local jobs = require('jobs')
local meta = require('meta')

local call, now, key, job_key = redis.call, context.now, context.key, context.job_key
local status = {}

local function retries_of(job)
  local retries, causes = {}, call('SMEMBERS', job_key(job.id, 'causes'))
  table.sort(causes)
  for _, cause in ipairs(causes) do
    local delayed = job_key(job.id, 'retries:', cause)
    local count = call('ZCARD', delayed)
    if count > 0 then
      retries[#retries + 1] = { cause = cause, count = count, next = (context.earliest(delayed)) }
    end
  end
  return retries
end

local function holds_on(job)
  backlog.write()
  -- A paused address may hold many domains.
  local holds, paused = {}, {}
  local all = call('ZRANGEBYSCORE', key('holds'), now + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, LIMIT.CHUNK)
  for i = 1, #all, 2 do
    local domain, subject, cause = all[i]:match('^(%S+) (%S+) (%S+)$')
    local ends = tonumber(all[i + 1])
    if cause == 'operator' then
      ends = not paused[subject] and budgets.orders(subject).paused_until
    end
    if ends and call('HEXISTS', job_key(job.id, 'domains'), domain) == 1 then
      holds[#holds + 1] = { subject = subject, cause = cause, ends = ends }
      paused[subject] = paused[subject] or cause == 'operator'
    end
  end
  return holds
end

function status.ReadJob(step)
  local job = jobs.find(step.job)
  if jobs.has_ended(job) then
    return job and not job.abandoned and { now = now, job = job, retries = {}, holds = {} } or nil
  end
  local lacks_browser = job.rules.renders and (meta.number('renders') or 0) == 0
  return { now = now, job = job, retries = retries_of(job), holds = holds_on(job), lacks_browser = lacks_browser }
end

function status.ReadSpec(step)
  return call('GET', job_key(step.job, 'spec')) or nil
end

function status.ListJobs(step)
  local listed, from = {}, step.before and '(' .. step.before or '+'
  for _, id in ipairs(call('ZREVRANGEBYLEX', key('jobs'), from, '-', 'LIMIT', 0, LIMIT.CHUNK)) do
    listed[#listed + 1] = jobs.find(id)
  end
  return listed
end

return status
