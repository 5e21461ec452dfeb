-- A job in the home shard of a namespace that is split. It has no URLs: each shard with some has a part of it.
--
--   job.head.version  counts the changes that its parts must learn of
--   job.head.aligned  the version that they have all learned of
--   job.head.counted  the epoch in which that was, after the seal. Only then is it known what they were allowed
--   job.head.bought   URLs that its tenant has paid for beyond the seeds
--   job.head.parts    {shard, born, allowed, paid, batches, is_lost} for each. `allowed` pages and `paid` URLs
--                     are running totals, so a grant that comes twice counts once

local chores = require('chores')
local jobs = require('jobs')
local lifecycle = require('lifecycle')
local server = require('server')

local min, max = math.min, math.max
local heads = {}

function heads.part(job, shard)
  local parts = job.head.parts
  for _, part in ipairs(parts) do
    if part.shard == shard then
      return part
    end
  end
  parts[#parts + 1] = { shard = shard, allowed = 0, paid = 0, batches = 0, is_lost = false }
  return parts[#parts]
end

-- Returns whether all of `max_pages` has been given out.
local function allow(job, part, wanted)
  if not job.rules.max_pages or job.head.counted ~= server.epoch() then
    return false
  end
  local left = job.rules.max_pages - job.counts.accepted + job.counts.uncounted
  for _, other in ipairs(job.head.parts) do
    left = left - other.allowed
  end
  local more = max(0, min(wanted - part.allowed, left))
  part.allowed = part.allowed + more
  return left <= more
end

local function pay(job, part, wanted)
  if job.account and wanted > part.paid and job.state == 'running' then
    -- Imported here, since only a tenant's job needs it.
    local accounts = require('accounts')
    local count = min(wanted - part.paid, (accounts.affordable(job)))
    job.head.bought = (job.head.bought or 0) + max(0, count - job.account.credit)
    accounts.pay_for_tickets(job, count)
    part.paid = part.paid + count
  end
end

function heads.Enrol(step)
  local job = jobs.find(step.job)
  if not job or job.expires or job.abandoned then
    return 'Gone'
  elseif not job.head then
    return 'Finished'
  end
  local part, need = heads.part(job, step.shard), step.need
  jobs.save(job)
  part.born = part.born or step.born
  if part.born < step.born and not part.is_lost then
    part.is_lost, job.stopped_by = true, 'data_lost'
    lifecycle.tell_parts(job)
  end
  if part.is_lost then
    return 'Lost'
  elseif need.created ~= job.created then
    need = { pages = 0, credit = 0 }
  end
  local is_spent = allow(job, part, need.pages)
  pay(job, part, max(need.credit, step.seeds))
  if need.is_idle and job.sealed then
    chores.note('Shards', job)
  end
  return { Copy = { job = job, opener = job.opener, epoch = server.epoch(), part = part, is_spent = is_spent } }
end

local function head_as_read(step)
  local job = jobs.find(step.job)
  return job and job.head and job.created == step.created and server.epoch() == step.epoch and job or nil
end

function heads.NoteAligned(step)
  local job = head_as_read(step)
  if not job then
    return nil
  end
  for _, allowed in ipairs(step.allowed) do
    local part = heads.part(job, allowed[1])
    part.allowed = max(part.allowed, allowed[2])
  end
  job.head.aligned = max(job.head.aligned or 0, step.version)
  job.head.counted = step.was_sealed and step.epoch or job.head.counted
  jobs.save(job)
  return job
end

function heads.Amend(step)
  local job = jobs.find(step.job)
  if job and job.head and job.created == step.created then
    lifecycle.tell_parts(job)
    return true
  end
  return false
end

function heads.Finish(step)
  local job, sum = head_as_read(step), step.sum
  if not job or job.head.version ~= step.version or #job.head.parts ~= step.parts then
    return false
  elseif sum.abandoned then
    job.abandoned, job.head = true, nil
    lifecycle.finish(job, 'cancelled')
    return true
  elseif job.head.bought then
    local accounts = require('accounts')
    accounts.refund(job, min(job.head.bought, sum.account.credit))
  end
  job.counts, job.problems, job.offers, job.stopped_by = sum.counts, sum.problems, sum.offers, sum.stopped_by
  job.logs, job.logged, job.sealed, job.head = sum.logs, sum.logged, true, nil
  if jobs.has_ended(job) then
    lifecycle.close(job)
  else
    lifecycle.finish(job, sum.state)
  end
  return true
end

return heads
