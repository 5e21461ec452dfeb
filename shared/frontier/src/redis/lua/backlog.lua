-- Counts of unsettled URLs: `job:<id>:domains` for each job, and `backlog` for all of them.

local context = require('context')

local call = redis.call
local backlog, changes_by_job = {}, {}

function backlog.change(job_id, domain, change)
  local changes = changes_by_job[job_id] or {}
  changes_by_job[job_id] = changes
  changes[domain] = (changes[domain] or 0) + change
end

-- Changes are summed up, so whatever reads the counts calls this first.
function backlog.write()
  local totals = context.key('backlog')
  for job_id, changes in pairs(changes_by_job) do
    local domains = context.job_key(job_id, 'domains')
    for domain, change in pairs(changes) do
      if change ~= 0 then
        change = context.digits(change)
        if call('HINCRBY', domains, domain, change) <= 0 then
          call('HDEL', domains, domain)
        end
        if tonumber(call('ZINCRBY', totals, change, domain)) <= 0 then
          call('ZREM', totals, domain)
        end
      end
    end
  end
  changes_by_job = {}
end

context.on_finish(backlog.write)

return backlog
