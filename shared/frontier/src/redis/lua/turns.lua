-- Whose turn it is.
--
--   ready           domains, by when they may have work
--   turns:<domain>  its jobs, by priority and then in turn
--   rejoining       jobs that are being put back in turn, each with its cursor

local backlog = require('backlog')
local context = require('context')
local jobs = require('jobs')

local call, now, key = redis.call, context.now, context.key
-- Scores within one priority. They start again whenever a domain runs out of such jobs.
local BAND = 2 ^ 40
local turns = {}

-- A turn moves a job on by the number of its tenant's jobs at the domain. So each tenant gets the same
-- share, however many jobs it has.
local function stride(job, set)
  local own = job.rules.tenant and call('ZRANGEBYSCORE', key('jobs:', job.rules.tenant), 0, 0) or {}
  local count = 0
  for _, turn in ipairs(own[1] and call('ZMSCORE', set, unpack(own)) or {}) do
    count = count + (turn and 1 or 0)
  end
  return math.max(1, count)
end

-- A job that joins goes half a turn behind the first, so that the first is behind it after its turn.
local function behind_first(job, set, half_turns)
  local first = (0 - job.rules.priority) * BAND
  local head = call('ZRANGEBYSCORE', set, first, first + BAND - 1, 'WITHSCORES', 'LIMIT', 0, 1)
  return (tonumber(head[2]) or first) + half_turns * stride(job, set)
end

function turns.join(job, domain)
  local set = key('turns:', domain)
  if job.out_of_time then
    -- Ahead of any priority: its URLs only have to end.
    call('ZADD', set, -2000 * BAND, job.id)
  else
    call('ZADD', set, 'NX', behind_first(job, set, 1), job.id)
  end
  call('ZADD', key('ready'), 'LT', now, domain)
  context.wakes.tickets = true
end

-- The job has had its turn.
function turns.pass(job, domain)
  local set = key('turns:', domain)
  call('ZADD', set, behind_first(job, set, 2), job.id)
end

-- Puts a job back in turn at its domains, a chunk at a time.
function turns.rejoin(job_id, cursor)
  backlog.write()
  local job = jobs.find(job_id)
  local scan = jobs.is_runnable(job) and call('HSCAN', context.job_key(job_id, 'domains'), cursor, 'COUNT', LIMIT.CHUNK)
  for i = 1, scan and #scan[2] or 0, 2 do
    turns.join(job, scan[2][i])
    if job.out_of_time then
      local sleepers = key('naps:', scan[2][i])
      call('ZUNIONSTORE', sleepers, 1, sleepers, 'WEIGHTS', 0)
    end
  end
  if scan and scan[1] ~= '0' then
    call('HSET', key('rejoining'), job_id, scan[1])
  else
    call('HDEL', key('rejoining'), job_id)
  end
end

return turns
