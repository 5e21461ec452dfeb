-- A job is opened, given its seeds, and sealed. `intakes` has the open ones, by when they lapse.

local admission = require('admission')
local context = require('context')
local jobs = require('jobs')
local lifecycle = require('lifecycle')
local meta = require('meta')
local records = require('records')
local server = require('server')
local tenants = require('tenants')

local call, now, key, job_key = redis.call, context.now, context.key, context.job_key
local intake = {}

local function open(job, spec)
  meta.set('format', FORMAT)
  job.state, job.sealed, job.created, job.ended = 'running', false, now, nil
  jobs.save(job)
  lifecycle.start_clock(job)
  call('SET', job_key(job.id, 'spec'), spec)
  call('ZADD', key('jobs'), 0, job.id)
  if job.rules.tenant then
    call('ZADD', key('jobs:' .. job.rules.tenant), 0, job.id)
  end
  call('ZADD', key('intakes'), now + LIMIT.INTAKE_LAPSE, job.id)
  return 'Open'
end

function intake.CreateJob(step)
  if jobs.find(step.job) then
    return 'Open'
  elseif server.memory_is_short() then
    return 'Full'
  end
  local counts = {
    batches = 0, accepted = 0, uncounted = 0, settled = 0, archived = 0, pages = 0, bytes = 0, deepest = 0,
    saved_bytes = 0, left_alone = 0,
  }
  return open({ id = step.job, round = 0, rules = step.rules, counts = counts, problems = {}, offers = {} }, step.spec)
end

function intake.Reopen(step)
  local job, tier = jobs.find(step.job.id), step.tier and tenants.tier(step.tier)
  if job and not job.expires then
    return job.opener == step.opener and not job.sealed and 'Open' or 'Closed'
  elseif job and job.round >= step.job.round and not job.abandoned then
    return 'Closed'
  elseif tier and tenants.unfinished_jobs(step.job.rules.tenant) >= tier.max_jobs then
    return 'TooManyJobs'
  elseif server.memory_is_short() then
    return 'Full'
  elseif step.lines[1] then
    call('RPUSH', records.list(step.job.id), unpack(step.lines))
  end
  step.job.opener = step.opener
  return open(step.job, step.spec)
end

function intake.AddSeeds(step)
  local job = jobs.find(step.job)
  if not job or job.sealed or job.opener ~= step.opener then
    return 'Closed'
  elseif step.batch > job.counts.batches + 1 then
    return 'Gap'
  elseif (step.seeds.candidates or step.seeds.known) and server.memory_is_short() then
    return 'Full'
  end
  call('ZADD', key('intakes'), now + LIMIT.INTAKE_LAPSE, job.id)
  job.counts.batches = math.max(job.counts.batches, step.batch)
  admission.admit(job, step.seeds)
  return 'Open'
end

function intake.Seal(step)
  local job = jobs.find(step.job)
  if not job or job.opener ~= step.opener then
    return nil
  elseif not job.sealed then
    lifecycle.seal(job, step.stopped_by)
  end
  return job
end

return intake
