-- A job is the cell `job:<id>`.

local cells = require('cells')
local context = require('context')

local jobs = {}

function jobs.find(id)
  local job = cells.get('job:', id)
  return job.state and job or nil
end

function jobs.save(job)
  cells.put('job:', job.id, job)
end

function jobs.new(id, rules)
  local counts = {
    batches = 0, accepted = 0, uncounted = 0, settled = 0, archived = 0, pages = 0, bytes = 0, deepest = 0,
    saved_bytes = 0, left_alone = 0,
  }
  return { id = id, round = 0, rules = rules, counts = counts, problems = {}, offers = {} }
end

-- `jobs` has those that have not been retired.
function jobs.enlist(job)
  jobs.save(job)
  redis.call('ZADD', context.key('jobs'), 0, job.id)
  if job.rules.tenant then
    redis.call('ZADD', context.key('jobs:', job.rules.tenant), 0, job.id)
  end
end

-- Stands in for a job that has no part in this shard.
function jobs.guest(id, rules)
  return rules and { id = id, rules = rules } or nil
end

function jobs.has_ended(job)
  return not job or job.state == 'done' or job.state == 'cancelled'
end

function jobs.is_runnable(job)
  return job and job.state == 'running' and (job.sealed or not job.rules.follows_links)
end

-- A tenant's job has a `credit`: the URLs that it has paid for and that have no ticket.
function jobs.add_credit(job)
  if job.account then
    job.account.credit = job.account.credit + 1
    jobs.save(job)
  end
end

-- A part asks its head to pay for all of its URLs but these.
function jobs.count_free(job, count)
  job.free = job.free and job.free + count
end

return jobs
