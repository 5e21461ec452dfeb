-- A job starts, pauses and ends.

local context = require('context')
local jobs = require('jobs')
local places = require('places')
local records = require('records')
local turns = require('turns')

local call, now, key = redis.call, context.now, context.key
local lifecycle = {}

function lifecycle.finish(job, state)
  -- First, because a script that has removed something may go on writing at `maxmemory`.
  call('ZREM', key('intakes'), job.id)
  if job.round > 0 and not job.sealed then
    job.abandoned, job.counts.archived = true, job.counts.settled
    call('DEL', records.list(job.id))
  end
  job.state, job.ended, job.sealed = state, now, true
  places.forget(job)
  call('ZADD', key('to_archive'), 0, job.id)
  if job.rules.tenant then
    call('ZADD', key('jobs:' .. job.rules.tenant), 1, job.id)
    if not job.abandoned and now - job.created >= job.account.awaited then
      -- Imported here, since few of the batches that settle URLs need it.
      local webhooks = require('webhooks')
      webhooks.announce(job.rules.tenant, { JobEnded = { job = job.id, state = state, counts = job.counts } })
    end
  end
  jobs.save(job)
end

function lifecycle.finish_if_done(job)
  if job.sealed and job.counts.settled == job.counts.accepted then
    lifecycle.finish(job, 'done')
  end
end

function lifecycle.start_clock(job)
  job.pace_from = { now, job.counts.settled }
  if job.rules.max_time then
    call('ZADD', key('timed'), math.min(NEVER, now + job.rules.max_time), job.id)
  end
end

local function start_running(job)
  lifecycle.start_clock(job)
  turns.rejoin(job.id, '0')
end

function lifecycle.seal(job, stopped_by)
  if stopped_by and job.round > 0 then
    return lifecycle.finish(job, 'cancelled')
  end
  call('ZREM', key('intakes'), job.id)
  job.sealed, job.stopped_by = true, job.stopped_by or stopped_by
  if job.rules.follows_links then
    start_running(job)
  end
  jobs.save(job)
  lifecycle.finish_if_done(job)
end

function lifecycle.Control(step)
  local job = jobs.find(step.job)
  if jobs.has_ended(job) then
    return job
  elseif step.order == 'Cancel' then
    lifecycle.finish(job, 'cancelled')
  elseif step.order == 'Pause' then
    job.state = 'paused'
    places.forget(job)
  else
    job.state = 'running'
    start_running(job)
  end
  jobs.save(job)
  return job
end

return lifecycle
