-- A job is the cell `job:<id>`.

local cells = require('cells')

local jobs = {}

function jobs.find(id)
  local job = cells.get('job:' .. id)
  return job.state and job or nil
end

function jobs.save(job)
  cells.put('job:' .. job.id, job)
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

return jobs
