-- A job starts, pauses and ends.

local context = require('context')
local jobs = require('jobs')
local places = require('places')
local records = require('records')
local turns = require('turns')

local call, now, key = redis.call, context.now, context.key
local lifecycle = {}

-- Imported here, since few batches need it.
local function call_scheduler(kind, job)
  local chores = require('chores')
  chores.note(kind, job)
end

-- The first reason stays, except for the one that a retry can undo.
local function note_stop(job, reason)
  job.stopped_by = job.stopped_by == 'max_time' and reason or job.stopped_by or reason
end

-- After any change to a job that may be a head.
function lifecycle.tell_parts(job)
  jobs.save(job)
  if job.head then
    job.head.version = job.head.version + 1
    call_scheduler('Shards', job)
  end
end

-- For a job that has ended, once its counts are final.
function lifecycle.close(job)
  call('ZADD', key('to_archive'), 0, job.id)
  jobs.save(job)
  if job.rules.tenant and not job.abandoned and job.ended - job.created >= job.account.awaited then
    -- Imported here, since few of the batches that settle URLs need it.
    local webhooks = require('webhooks')
    webhooks.announce(job.rules.tenant, { JobEnded = { job = job.id, state = job.state, counts = job.counts } })
  end
end

function lifecycle.finish(job, state)
  -- First, because a script that has removed something may go on writing at `maxmemory`.
  call('ZREM', key('intakes'), job.id)
  if job.round > 0 and not job.sealed and not context.is_part then
    job.abandoned, job.counts.archived, job.head = true, job.counts.settled, nil
    call('DEL', records.list(job.id))
  elseif not job.sealed and not context.is_part then
    note_stop(job, 'intake_interrupted')
  end
  job.state, job.ended, job.sealed = state, now, true
  places.forget(job)
  if job.rules.tenant then
    call('ZADD', key('jobs:', job.rules.tenant), 1, job.id)
  end
  lifecycle.tell_parts(job)
  if not job.head and not context.is_part then
    lifecycle.close(job)
  end
end

function lifecycle.finish_if_done(job)
  if not job.sealed or job.head or job.counts.settled < job.counts.accepted then
    return
  elseif context.is_part then
    call_scheduler('Shards', job)
  else
    lifecycle.finish(job, 'done')
  end
end

function lifecycle.start_clock(job)
  job.pace_from = { now, job.counts.settled }
  if job.rules.max_time then
    call('ZADD', key('timed'), math.min(NEVER, now + job.rules.max_time), job.id)
  end
end

-- `state` is 'running' or 'paused'.
function lifecycle.set_state(job, state)
  job.state = state
  lifecycle.tell_parts(job)
  if state == 'paused' then
    places.forget(job)
  else
    lifecycle.start_clock(job)
    turns.rejoin(job.id, '0')
  end
end

function lifecycle.run_out_of_time(job)
  job.out_of_time, job.stopped_by = true, job.stopped_by or 'max_time'
  lifecycle.tell_parts(job)
  turns.rejoin(job.id, '0')
  if job.spill then
    call_scheduler('Backlog', job)
  end
end

function lifecycle.seal(job, stopped_by)
  if stopped_by and job.round > 0 then
    return lifecycle.finish(job, 'cancelled')
  end
  call('ZREM', key('intakes'), job.id)
  job.sealed = true
  note_stop(job, stopped_by)
  lifecycle.tell_parts(job)
  if job.rules.follows_links then
    lifecycle.start_clock(job)
    turns.rejoin(job.id, '0')
  end
  lifecycle.finish_if_done(job)
end

function lifecycle.Control(step)
  local job = jobs.find(step.job)
  if jobs.has_ended(job) then
    return job
  elseif step.order == 'Cancel' then
    lifecycle.finish(job, 'cancelled')
  else
    lifecycle.set_state(job, step.order == 'Pause' and 'paused' or 'running')
  end
  return job
end

return lifecycle
