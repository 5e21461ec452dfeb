-- A job's way out of Redis, and a WARC file's way out of the store.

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
  local scan = call('HSCAN', domains, job.retire_cursor or '0', 'COUNT', LIMIT.RETIRED_DOMAINS)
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
  for _, part in ipairs({ 'seen', 'known', 'taken', 'redirects', 'anchors', 'answered', 'spec' }) do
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
  call('ZREM', key('timed'), job.id)
  if job.rules.tenant then call('ZREM', key('jobs:' .. job.rules.tenant), job.id) end
  job.expires = now + (job.abandoned and 0 or LIMIT.MEMORY)
  return 'Wholly'
end

function steps.Forget(step)
  local job = find_job(step.job)
  if job and job.expires then
    cells['job:' .. job.id], changed_cells['job:' .. job.id] = {}, nil
    call('DEL', key('job:' .. job.id))
  end
end

function steps.Condemn(step)
  if step.files[1] then
    set_meta('condemned_until', now + LIMIT.CONDEMNED)
    call('SADD', key('condemned'), unpack(step.files))
    call('PEXPIRE', key('condemned'), milliseconds_until(now + LIMIT.CONDEMNED))
  end
  return epoch()
end

local function is_condemned(file)
  return (tonumber(meta.condemned_until) or 0) > now and call('SISMEMBER', key('condemned'), file) == 1
end
