-- A job's part: its URLs in one shard of a namespace that is split. It follows a copy of the job's head.
--
--   job.copied          {epoch, version} of that copy
--   job.aligned_at      when it came
--   job.allowed         pages that it may accept, if the job has `max_pages`. With `is_spent` there are no more
--   job.paid, job.free  a tenant's URLs that the head has paid for, and those that cost nothing

local admission = require('admission')
local chores = require('chores')
local context = require('context')
local delays = require('delays')
local jobs = require('jobs')
local lifecycle = require('lifecycle')
local mail = require('mail')
local records = require('records')
local server = require('server')
local turns = require('turns')

local call, now, key = redis.call, context.now, context.key
local min, max = math.min, math.max
local parts = {}

-- It pays a little ahead, and the more the larger it is.
local function credit_wanted(job)
  if not job.account then
    return 0
  end
  local ahead = min(max(LIMIT.VISIT, math.floor(job.paid / 8)), 5 * LIMIT.CHUNK)
  return max(0, min(job.counts.accepted - job.free, job.paid + ahead - job.account.credit))
end

function parts.ReadPart(step)
  local job, view = jobs.find(step.job), { born = server.born(), epoch = server.epoch(), now = now }
  if job and not job.expires then
    local counts = job.counts
    local outboxes, inboxes = mail.boxes(job)
    view.part = {
      job = job, copied = job.copied, aligned_at = job.aligned_at, allowed = job.allowed or 0, paid = job.paid,
      outboxes = outboxes, inboxes = inboxes,
      need = {
        created = job.created, pages = job.held and counts.accepted - counts.uncounted + job.held or 0,
        credit = credit_wanted(job),
        is_idle = jobs.has_ended(job) or (job.sealed and counts.settled == counts.accepted and not job.held),
      },
    }
  end
  return view
end

local function open(copy)
  local head = copy.job
  local job = jobs.new(head.id, head.rules)
  job.round, job.created, job.opener, job.pace_from = head.round, head.created, copy.opener, { head.pace_from[1], 0 }
  job.state, job.sealed, job.copied, job.paid, job.free = 'running', false, { 0, -1 }, 0, 0
  job.allowed, job.rules.max_time = head.rules.max_pages and 0, nil
  job.account = head.account and { tier = head.account.tier, credit = 0, awaited = 0 }
  jobs.enlist(job)
  chores.plan('Shards', job, now + LIMIT.CHORE)
  return job
end

local function follow(job, copy)
  local head = copy.job
  job.copied, job.aligned_at = { copy.epoch, head.head.version }, now
  if head.state == 'cancelled' then
    return lifecycle.finish(job, 'cancelled')
  elseif head.state ~= job.state then
    lifecycle.set_state(job, head.state)
  end
  if head.sealed and not job.sealed then
    job.stopped_by = job.counts.batches < copy.part.batches and 'intake_interrupted' or job.stopped_by
    job.sealed = true
    turns.rejoin(job.id, '0')
  end
  if head.out_of_time and not job.out_of_time then
    lifecycle.run_out_of_time(job)
    delays.recall_of(job)
  end
  if job.account then
    job.account.credit = job.account.credit + max(0, copy.part.paid - job.paid)
    job.account.short_until, job.paid = head.account.short_until, max(job.paid, copy.part.paid)
  end
  if job.allowed then
    job.allowed, job.is_spent = max(job.allowed, copy.part.allowed), job.is_spent or copy.is_spent
  end
  if job.held then
    admission.release_held(job)
  end
end

function parts.Align(step)
  local job, copy = jobs.find(step.job), step.copy
  local created, version = copy.job.created, copy.job.head.version
  if copy.part.born == server.born() then
    job = (not job or (job.expires and job.created ~= created)) and open(copy) or job
    local is_newer = copy.epoch > job.copied[1] or (copy.epoch == job.copied[1] and version >= job.copied[2])
    if job.created == created and is_newer and not jobs.has_ended(job) then
      jobs.save(job)
      follow(job, copy)
    end
  end
  return parts.ReadPart(step)
end

function parts.Discard(step)
  local job = jobs.find(step.job)
  if not job or job.expires or job.created ~= step.created then
    return nil
  elseif not jobs.has_ended(job) then
    lifecycle.finish(job, 'cancelled')
  end
  call('UNLINK', records.list(job.id))
  call('ZREM', key('to_archive'), job.id)
  job.counts.archived = job.counts.settled
  jobs.save(job)
  return { job = job, epoch = server.epoch(), lines = {} }
end

return parts
