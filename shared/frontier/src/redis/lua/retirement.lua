-- A job's way out of Redis: first its records, and then the rest.

local backlog = require('backlog')
local cells = require('cells')
local context = require('context')
local chores = require('chores')
local issued = require('issued')
local jobs = require('jobs')
local mail = require('mail')
local marks = require('marks')
local packed = require('packed')
local queues = require('queues')
local records = require('records')
local server = require('server')
local tickets = require('tickets')

local call, now, key, job_key = redis.call, context.now, context.key, context.job_key
local KEYS_OF_A_JOB = {
  'known', 'taken', 'redirects', 'anchors', 'answered', 'spec', 'overflow', 'segments', 'refills', 'held', 'held_marks',
  'cookies',
}
local retirement = {}

function retirement.ReadRecords(step)
  local job = jobs.find(step.job)
  if not job then
    return nil
  end
  local first = step.from and step.from - job.counts.archived or 0
  local last = first + LIMIT.RECORDS_IN_A_FILE - 1
  local lines = first >= 0 and call('LRANGE', records.list(job.id), first, last) or {}
  packed.send(packed.struct(3) .. cmsgpack.pack(job, server.epoch()))
  return { packed = lines }
end

-- Whether the job is still the one that the caller read.
local function is_current(job, step)
  return job.round == step.round and server.epoch() == step.epoch
end

function retirement.MarkArchived(step)
  local job = jobs.find(step.job)
  local counts = job and job.counts
  if job and is_current(job, step) and job.created == step.created
      and counts.archived < step.upto and step.upto <= counts.settled then
    call('LTRIM', records.list(job.id), step.upto - counts.archived, -1)
    counts.archived = step.upto
    jobs.save(job)
    local is_retired_next = jobs.has_ended(job) and not context.is_part
    if not is_retired_next and counts.settled - counts.archived < LIMIT.RECORDS_IN_A_FILE then
      call('ZREM', key('to_archive'), job.id)
    end
  end
end

-- Returns how many keys it removed, and whether the job has left the domain.
local function leave_domain(job, domain)
  local own = call('ZPOPMIN', job_key(job.id, 'lines:', domain), LIMIT.CHUNK)
  for i = 1, #own, 2 do
    call('UNLINK', queues.key(job.id, own[i]))
  end
  if #own == 2 * LIMIT.CHUNK then
    return LIMIT.CHUNK, false
  end
  local in_turn, sleepers = key('turns:', domain), key('naps:', domain)
  call('ZREM', in_turn, job.id)
  call('ZREM', sleepers, job.id)
  if call('EXISTS', in_turn, sleepers) == 0 then
    call('ZREM', key('ready'), domain)
  end
  return 1 + #own / 2, true
end

-- Returns whether the job has left them all. A cursor, because a scan from the start would cross
-- ever more emptied buckets.
local function leave_domains(job)
  backlog.write()
  local domains, work = job_key(job.id, 'domains'), 0
  local scan = call('HSCAN', domains, job.retire_cursor or '0', 'COUNT', LIMIT.RETIRED_DOMAINS)
  for i = 1, #scan[2], 2 do
    local removed, has_left = leave_domain(job, scan[2][i])
    if has_left then
      backlog.change(job.id, scan[2][i], 0 - scan[2][i + 1])
    end
    work = work + removed
    if work > 2 * LIMIT.CHUNK then
      break
    end
  end
  backlog.write()
  job.retire_cursor = scan[1] ~= '0' and scan[1] or nil
  return call('EXISTS', domains) == 0
end

-- Or they would be settled in its next round. Returns whether none are left.
local function close_tickets(job)
  if job.state == 'cancelled' and job.ticket_cursor ~= '0' then
    issued.write()
    local scan = call('HSCAN', issued.URLS, job.ticket_cursor or '0', 'COUNT', LIMIT.CHUNK)
    for i = 1, #scan[2], 2 do
      local url = issued.unpack(scan[2][i + 1])
      if url.job == job.id then
        tickets.close(scan[2][i], url)
      end
    end
    job.ticket_cursor = scan[1]
  end
  call('UNLINK', job_key(job.id, 'left'))
  return (job.ticket_cursor or '0') == '0'
end

function retirement.Retire(step)
  local job = jobs.find(step.job)
  if not job or job.expires then
    return 'Wholly'
  elseif not jobs.has_ended(job) or job.head or job.ended ~= step.ended or not is_current(job, step)
      or job.counts.archived < job.counts.settled then
    return 'NotYet'
  end
  for _, part in ipairs(KEYS_OF_A_JOB) do
    call('UNLINK', job_key(job.id, part))
  end
  for _, cause in ipairs(call('SMEMBERS', job_key(job.id, 'causes'))) do
    call('UNLINK', job_key(job.id, 'retries:', cause))
    call('ZREM', key('retries'), job.id .. ' ' .. cause)
  end
  call('DEL', job_key(job.id, 'causes'))
  local parked = call('SPOP', job_key(job.id, 'parked'), LIMIT.CHUNK)
  for _, queue in ipairs(parked) do
    call('UNLINK', queues.key(job.id, queue))
  end
  jobs.save(job)
  mail.remove(job)
  if not close_tickets(job) or not marks.remove_some(job) or not leave_domains(job) or #parked == LIMIT.CHUNK then
    return 'InPart'
  end
  call('ZREM', key('jobs'), job.id)
  call('ZREM', key('to_archive'), job.id)
  call('ZREM', key('timed'), job.id)
  if job.rules.tenant then
    call('ZREM', key('jobs:', job.rules.tenant), job.id)
  end
  chores.drop('Shards', job)
  chores.drop('Backlog', job)
  if job.spill then
    -- Not yet, since Redis may still lose the job's end.
    chores.plan('Segments', job, now + LIMIT.DURABLE)
  end
  job.expires = now + (job.abandoned and 0 or LIMIT.MEMORY)
  return 'Wholly'
end

function retirement.Forget(step)
  local job = jobs.find(step.job)
  if job and job.expires then
    cells.remove('job:', job.id)
  end
  return not jobs.find(step.job)
end

return retirement
