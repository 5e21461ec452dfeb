-- `job:<id>:records` has the records that are not yet in the store. A batch adds its own in one command.

local context = require('context')

local records, new_by_job = {}, {}

function records.add(job, line)
  local new = new_by_job[job.id] or {}
  new[#new + 1], new_by_job[job.id] = line, new
  if job.counts.settled - job.counts.archived == LIMIT.RECORDS_IN_A_FILE then
    redis.call('ZADD', context.key('to_archive'), 0, job.id)
  end
end

local function write()
  for id, new in pairs(new_by_job) do
    -- `unpack` gives at most 8,000.
    for first = 1, #new, LIMIT.RECORDS_IN_A_FILE do
      local last = math.min(#new, first + LIMIT.RECORDS_IN_A_FILE - 1)
      redis.call('RPUSH', context.job_key(id, 'records'), unpack(new, first, last))
    end
  end
  new_by_job = {}
end

-- The list's key, once it has all that were added.
function records.list(job_id)
  write()
  return context.job_key(job_id, 'records')
end

context.on_finish(write)

return records
