-- A job's intake, control and status.

local function end_job(job, state)
  -- First, because a script that has removed something may go on writing at `maxmemory`.
  call('ZREM', key('intakes'), job.id)
  if job.round > 0 and not job.sealed then
    job.abandoned, job.counts.archived = true, job.counts.settled
    call('DEL', job_key(job.id, 'records'))
  end
  job.state, job.ended, job.sealed = state, now, true
  call('ZADD', key('to_archive'), 0, job.id)
  if job.rules.tenant then
    call('ZADD', key('jobs:' .. job.rules.tenant), 1, job.id)
    if not job.abandoned and now - job.created >= job.account.awaited then
      announce(job.rules.tenant, { JobEnded = { job = job.id, state = state, counts = job.counts } })
    end
  end
  save_job(job)
end

local function end_if_done(job)
  if job.sealed and job.counts.settled == job.counts.accepted then
    end_job(job, 'done')
  end
end

local function start_clock(job)
  job.pace_from = { now, job.counts.settled }
  if job.rules.max_time then
    call('ZADD', key('timed'), min(NEVER, now + job.rules.max_time), job.id)
  end
end

local function start_running(job)
  start_clock(job)
  rejoin(job.id, '0')
end

local function end_job_times()
  for _, id in ipairs(due(key('timed'), 1)) do
    call('ZREM', key('timed'), id)
    local job = find_job(id)
    if is_runnable(job) then
      job.out_of_time, job.stopped_by = true, 'max_time'
      save_job(job)
      rejoin(id, '0')
      start_recall()
    end
  end
end

local function seal(job, stopped_by)
  if stopped_by and job.round > 0 then
    return end_job(job, 'cancelled')
  end
  call('ZREM', key('intakes'), job.id)
  job.sealed, job.stopped_by = true, job.stopped_by or stopped_by
  if job.rules.follows_links then
    start_running(job)
  end
  save_job(job)
  end_if_done(job)
end

local function open_job(job, spec)
  set_meta('format', FORMAT)
  job.state, job.sealed, job.created, job.ended = 'running', false, now, nil
  cells['job:' .. job.id] = job
  save_job(job)
  start_clock(job)
  call('SET', job_key(job.id, 'spec'), spec)
  call('ZADD', key('jobs'), 0, job.id)
  if job.rules.tenant then call('ZADD', key('jobs:' .. job.rules.tenant), 0, job.id) end
  call('ZADD', key('intakes'), now + LIMIT.INTAKE_LAPSE, job.id)
  return 'Open'
end

function steps.Reopen(step)
  local job, tier = find_job(step.job.id), step.tier and read_once('tiers', step.tier)
  if job and not job.expires then
    return job.opener == step.opener and not job.sealed and 'Open' or 'Closed'
  elseif job and job.round >= step.job.round and not job.abandoned then
    return 'Closed'
  elseif tier and accounts.unfinished_jobs(step.job.rules.tenant) >= tier.max_jobs then
    return 'TooManyJobs'
  elseif memory_is_short() then
    return 'Full'
  elseif step.lines[1] then
    call('RPUSH', job_key(step.job.id, 'records'), unpack(step.lines))
  end
  step.job.opener = step.opener
  return open_job(step.job, step.spec)
end

function steps.CreateJob(step)
  if find_job(step.job) then
    return 'Open'
  elseif memory_is_short() then
    return 'Full'
  end
  local counts = {
    batches = 0, accepted = 0, uncounted = 0, settled = 0, archived = 0, pages = 0, bytes = 0, deepest = 0,
    saved_bytes = 0, left_alone = 0,
  }
  local job = { id = step.job, round = 0, rules = step.rules, counts = counts, problems = {}, offers = {} }
  return open_job(job, step.spec)
end

function steps.AddSeeds(step)
  local job = find_job(step.job)
  if not job or job.sealed then
    return 'Closed'
  elseif step.batch > job.counts.batches + 1 then
    return 'Gap'
  elseif (step.seeds.candidates or step.seeds.known) and memory_is_short() then
    return 'Full'
  end
  call('ZADD', key('intakes'), now + LIMIT.INTAKE_LAPSE, job.id)
  job.counts.batches = max(job.counts.batches, step.batch)
  admit(job, step.seeds)
  return 'Open'
end

function steps.Seal(step)
  local job = find_job(step.job)
  if job and not job.sealed then
    seal(job, step.stopped_by)
  end
  return job
end

function steps.Control(step)
  local job = find_job(step.job)
  if has_ended(job) then
    return job
  elseif step.order == 'Cancel' then
    end_job(job, 'cancelled')
  elseif step.order == 'Pause' then
    job.state = 'paused'
  else
    job.state = 'running'
    start_running(job)
  end
  save_job(job)
  return job
end

local function retries_of(job)
  local retries, causes = {}, call('SMEMBERS', job_key(job.id, 'causes'))
  table.sort(causes)
  for _, cause in ipairs(causes) do
    local delayed = job_key(job.id, 'retries:' .. cause)
    local count = call('ZCARD', delayed)
    if count > 0 then
      retries[#retries + 1] = { cause = cause, count = count, next = (earliest(delayed)) }
    end
  end
  return retries
end

local function holds_on(job)
  write_unsettled()
  local holds = {}
  local all = call('ZRANGEBYSCORE', key('holds'), now + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, LIMIT.CHUNK)
  for i = 1, #all, 2 do
    local domain, subject, cause = all[i]:match('^(%S+) (%S+) (%S+)$')
    if call('HEXISTS', job_key(job.id, 'domains'), domain) == 1 then
      holds[#holds + 1] = { subject = subject, cause = cause, ends = tonumber(all[i + 1]) }
    end
  end
  return holds
end

function steps.ReadJob(step)
  local job = find_job(step.job)
  if has_ended(job) then
    return job and not job.abandoned and { now = now, job = job, retries = {}, holds = {} } or nil
  end
  local lacks_browser = job.rules.renders and (tonumber(meta.renders) or 0) == 0
  return { now = now, job = job, retries = retries_of(job), holds = holds_on(job), lacks_browser = lacks_browser }
end

function steps.ReadSpec(step)
  return call('GET', job_key(step.job, 'spec')) or nil
end

function steps.ListJobs(step)
  local jobs, from = {}, step.before and '(' .. step.before or '+'
  for _, id in ipairs(call('ZREVRANGEBYLEX', key('jobs'), from, '-', 'LIMIT', 0, LIMIT.CHUNK)) do
    jobs[#jobs + 1] = find_job(id)
  end
  return jobs
end

function steps.HasAnchor(step)
  return call('SISMEMBER', job_key(step.job, 'anchors'), step.anchor) == 1
end
