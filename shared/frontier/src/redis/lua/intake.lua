-- A job is opened, given its seeds, and sealed. `intakes` has the open ones, by when they lapse.

local admission = require('admission')
local context = require('context')
local jobs = require('jobs')
local lifecycle = require('lifecycle')
local meta = require('meta')
local leases = require('leases')
local server = require('server')
local tenants = require('tenants')
local window = require('window')

local call, now, key, job_key = redis.call, context.now, context.key, context.job_key
local intake = {}

local function open(job, spec)
  meta.set('format', FORMAT)
  job.state, job.sealed, job.created, job.ended, job.marks = 'running', false, now, nil, 0
  job.head = context.has_heads and { version = 0, parts = {} } or nil
  jobs.enlist(job)
  lifecycle.start_clock(job)
  call('SET', job_key(job.id, 'spec'), spec)
  call('ZADD', key('intakes'), now + LIMIT.INTAKE_LAPSE, job.id)
  return 'Open'
end

-- For a caller that has seen that there is room.
function intake.create(step)
  return jobs.find(step.job) and 'Open' or open(jobs.new(step.job, step.rules), step.spec)
end

function intake.CreateJob(step)
  return not jobs.find(step.job) and server.memory_is_short() and 'Full' or intake.create(step)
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
  end
  step.job.opener = step.opener
  return open(step.job, step.spec)
end

-- Only while a scheduler is moving its URLs there: a list may be enqueued before any runs.
local function waits_for_the_store(job)
  return window.is_flooded(job) and now - job.spill.since < LIMIT.LAPSE and leases.count('schedulers') > 0
end

function intake.AddSeeds(step)
  local job = jobs.find(step.job)
  if not job or job.sealed or job.opener ~= step.opener then
    return 'Closed'
  elseif step.batch > job.counts.batches + 1 then
    return 'Gap'
  elseif (step.seeds.candidates or step.seeds.known) and server.memory_is_short() then
    return 'Full'
  elseif not context.is_part then
    call('ZADD', key('intakes'), now + LIMIT.INTAKE_LAPSE, job.id)
  end
  if step.seeds.candidates and waits_for_the_store(job) then
    return 'Later'
  end
  job.is_spent = job.is_spent or step.seeds.is_beyond_limit
  job.counts.batches = math.max(job.counts.batches, step.batch)
  admission.admit(job, step.seeds, true)
  return 'Open'
end

function intake.Seal(step)
  local job = jobs.find(step.job)
  if not job or job.opener ~= step.opener then
    return nil
  elseif not job.sealed then
    for _, sent in ipairs(step.batches) do
      local heads = require('heads')
      heads.part(job, sent[1]).batches = sent[2]
    end
    lifecycle.seal(job, step.stopped_by)
  end
  return job
end

return intake
