-- A job's intake, control and status, and its way out of Redis.

local function end_job(job, state)
  -- First, because a script that has removed something may go on writing at `maxmemory`.
  call('ZREM', key('intakes'), job.id)
  job.state, job.ended, job.sealed = state, now, true
  call('ZADD', key('to_archive'), 0, job.id)
  save_job(job)
end

local function end_if_done(job)
  if job.sealed and job.counts.settled == job.counts.accepted then
    end_job(job, 'done')
  end
end

local function start_running(job)
  job.pace_from = { now, job.counts.settled }
  rejoin(job.id, '0')
end

local function seal(job, stopped_by)
  call('ZREM', key('intakes'), job.id)
  job.sealed, job.stopped_by = true, job.stopped_by or stopped_by
  if job.rules.follows_links then
    start_running(job)
  end
  save_job(job)
  end_if_done(job)
end

function steps.CreateJob(step)
  if find_job(step.job) then
    return 'Open'
  elseif memory_is_short() then
    return 'Full'
  end
  set_meta('format', FORMAT)
  local counts = {
    batches = 0, accepted = 0, redirected = 0, settled = 0, archived = 0, pages = 0, bytes = 0, deepest = 0,
    saved_bytes = 0, left_alone = 0,
  }
  local job = {
    id = step.job, state = 'running', sealed = false, created = now, pace_from = { now, 0 },
    rules = step.rules, counts = counts, problems = {}, offers = {},
  }
  cells['job:' .. job.id] = job
  save_job(job)
  call('SET', job_key(job.id, 'spec'), step.spec)
  call('ZADD', key('jobs'), 0, job.id)
  call('ZADD', key('intakes'), now + LIMIT.INTAKE_LAPSE, job.id)
  return 'Open'
end

function steps.AddSeeds(step)
  local job = find_job(step.job)
  if not job or job.sealed then
    return 'Closed'
  elseif step.batch > job.counts.batches + 1 then
    return 'Gap'
  elseif (step.seeds.candidates[1] or step.seeds.known[1]) and memory_is_short() then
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
  elseif job.state == 'paused' then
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
    return job and { now = now, job = job, retries = {}, holds = {} }
  end
  return { now = now, job = job, retries = retries_of(job), holds = holds_on(job) }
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

function steps.ReadRecords(step)
  local job = find_job(step.job)
  local first = job and step.from and step.from - job.counts.archived or 0
  if not job or first < 0 then
    return job and { job = job, lines = {} }
  end
  return { job = job, lines = call('LRANGE', job_key(job.id, 'records'), first, first + LIMIT.RECORDS_IN_A_FILE - 1) }
end

function steps.MarkArchived(step)
  local job = find_job(step.job)
  local counts = job and job.counts
  if job and counts.archived < step.upto and step.upto <= counts.settled then
    call('LTRIM', job_key(job.id, 'records'), step.upto - counts.archived, -1)
    counts.archived = step.upto
    save_job(job)
    if not has_ended(job) and counts.settled - counts.archived < LIMIT.RECORDS_IN_A_FILE then
      call('ZREM', key('to_archive'), job.id)
    end
  end
end

-- Returns how many keys it removed, and whether the job has left the domain.
local function leave_domain(job, domain)
  local lines = call('ZPOPMIN', job_key(job.id, 'lines:' .. domain), LIMIT.CHUNK)
  for i = 1, #lines, 2 do
    call('UNLINK', line_key(job.id, lines[i]))
  end
  if #lines == 2 * LIMIT.CHUNK then
    return LIMIT.CHUNK, false
  end
  local turns, naps = key('turns:' .. domain), key('naps:' .. domain)
  call('ZREM', turns, job.id)
  call('ZREM', naps, job.id)
  if call('EXISTS', turns, naps) == 0 then
    call('ZREM', key('ready'), domain)
  end
  return 1 + #lines / 2, true
end

-- Returns whether the job has left them all. A cursor, because a scan from the start would cross
-- ever more emptied buckets.
local function leave_domains(job)
  write_unsettled()
  local domains, work = job_key(job.id, 'domains'), 0
  local scan = call('HSCAN', domains, job.retire_cursor or '0', 'COUNT', LIMIT.CHUNK)
  for i = 1, #scan[2], 2 do
    local removed, left = leave_domain(job, scan[2][i])
    if left then
      count_unsettled(job.id, scan[2][i], 0 - scan[2][i + 1])
    end
    work = work + removed
    if work > 2 * LIMIT.CHUNK then
      break
    end
  end
  write_unsettled()
  job.retire_cursor = scan[1] ~= '0' and scan[1] or nil
  return call('EXISTS', domains) == 0
end

function steps.Retire(step)
  local job = find_job(step.job)
  if job and (not has_ended(job) or job.counts.archived < job.counts.settled) then
    return 'NotYet'
  elseif not job or job.expires then
    return 'Wholly'
  end
  for _, part in ipairs({ 'seen', 'known', 'anchors', 'answered', 'spec' }) do
    call('UNLINK', job_key(job.id, part))
  end
  for _, cause in ipairs(call('SMEMBERS', job_key(job.id, 'causes'))) do
    call('UNLINK', job_key(job.id, 'retries:' .. cause))
    call('ZREM', key('retries'), job.id .. ' ' .. cause)
  end
  call('DEL', job_key(job.id, 'causes'))
  local parked = call('SPOP', job_key(job.id, 'parked'), LIMIT.CHUNK)
  for _, line in ipairs(parked) do
    call('UNLINK', line_key(job.id, line))
  end
  save_job(job)
  if not leave_domains(job) or #parked == LIMIT.CHUNK then
    return 'InPart'
  end
  call('ZREM', key('jobs'), job.id)
  call('ZREM', key('to_archive'), job.id)
  job.expires = now + LIMIT.MEMORY
  return 'Wholly'
end
