-- Where URLs wait. A queue is a list of one job's URLs with the same origin and rank, and its name is
-- "<rank> <origin>". An item is one character and the task. The character is `0` for a URL that has
-- never had a ticket, and otherwise counts its lost claims from `a`. An item that starts with `@` is
-- a pointer to several URLs in the store.
--
--   job:<id>:line:<queue>    a queue
--   job:<id>:lines:<domain>  the names of the job's queues at the domain, by rank
--   parked:<origin>          "<job> <queue>" for each queue that waits for its origin
--   naps:<domain>            origins and jobs that sleep, by when they wake
--
-- A queue that is not empty is in exactly one of `lines` and `parked`.

local backlog = require('backlog')
local cells = require('cells')
local context = require('context')
local jobs = require('jobs')
local turns = require('turns')

local call, key, job_key = redis.call, context.key, context.job_key
local NONE_LOST, POINTER = ('a@'):byte(1, 2)
local queues = {}

function queues.key(job_id, queue)
  return job_key(job_id, 'line:', queue)
end

-- For a queue that has got its first URL, or that is no longer parked.
function queues.open(job, domain, queue)
  call('ZADD', job_key(job.id, 'lines:', domain), queue:match('^%d+'), queue)
  if jobs.is_runnable(job) then
    turns.join(job, domain)
  end
end

-- The items stand for `count` new URLs.
function queues.append(job, domain, queue, items, count)
  backlog.change(job.id, domain, count)
  if call('RPUSH', queues.key(job.id, queue), unpack(items)) == #items then
    queues.open(job, domain, queue)
  end
end

function queues.is_pointer(item)
  return item:byte() == POINTER
end

-- Takes up to `count` items. Of a job that has spilled, only those before the first pointer. Also returns whether
-- the queue has more.
function queues.pop(job, queue, count, from_tail)
  local list = queues.key(job.id, queue)
  if not job.spill then
    local items = call(from_tail and 'RPOP' or 'LPOP', list, context.digits(count)) or {}
    return items, #items == count and call('EXISTS', list) == 1
  end
  local items = {}
  for i, item in ipairs(call('LRANGE', list, 0, (from_tail and LIMIT.CHUNK or count) - 1)) do
    if queues.is_pointer(item) then
      break
    end
    items[i] = item
  end
  if from_tail and items[1] then
    call('LREM', list, 1, items[#items])
    items = { items[#items] }
  else
    call('LTRIM', list, #items, -1)
  end
  return items, call('EXISTS', list) == 1
end

-- An item's task, whether it has had a ticket, and its lost claims.
function queues.read_item(item)
  local lost = item:byte() - NONE_LOST
  return item:sub(2), lost >= 0, lost > 0 and lost or 0
end

function queues.put_back(job, url)
  jobs.add_credit(job)
  local queue = url.rank .. ' ' .. url.origin
  if call('LPUSH', queues.key(job.id, queue), string.char(NONE_LOST + url.lost) .. url.task) == 1 then
    queues.open(job, url.domain, queue)
  end
end

-- The domain's gate knows until when it may have sleepers, which saves each release a command.
local function add_sleeper(domain, sleeper, time)
  local state = cells.get('gate:', domain)
  state.sleeps_until = math.max(state.sleeps_until or 0, time, context.now)
  cells.keep(state, time)
  call('ZADD', key('naps:', domain), time, sleeper)
end

-- The job leaves the domain's turns until `time`.
function queues.sleep(job, domain, time)
  call('ZREM', key('turns:', domain), job.id)
  add_sleeper(domain, job.id, time)
end

function queues.park(job, domain, queue, origin, time)
  call('ZREM', job_key(job.id, 'lines:', domain), queue)
  call('RPUSH', key('parked:', origin), job.id .. ' ' .. queue)
  call('SADD', job_key(job.id, 'parked'), queue)
  add_sleeper(domain, origin, time)
end

-- Returns how many queues it moved.
local function unpark(domain, origin)
  local parked = call('LPOP', key('parked:', origin), LIMIT.VISIT) or {}
  for _, item in ipairs(parked) do
    local id, queue = item:match('^(%S+) (.+)$')
    local job = jobs.find(id)
    if not jobs.has_ended(job) then
      call('SREM', job_key(id, 'parked'), queue)
      -- Its last URLs may have been skipped in the store, or have been an earlier round's.
      if call('EXISTS', queues.key(id, queue)) == 1 then
        queues.open(job, domain, queue)
      end
    end
  end
  return #parked
end

-- Wakes a job that sleeps at the domain, and those there that outrank it.
function queues.wake_for_turn(job, domain)
  local sleepers = key('naps:', domain)
  local first = call('ZRANGE', sleepers, 0, LIMIT.VISIT - 1)
  if first[1] and call('ZREM', sleepers, job.id) == 1 then
    turns.join(job, domain)
  end
  for _, sleeper in ipairs(first) do
    local other = not sleeper:find('://', 1, true) and jobs.find(sleeper)
    if jobs.is_runnable(other) and other.rules.priority > job.rules.priority then
      call('ZREM', sleepers, sleeper)
      turns.join(other, domain)
    end
  end
end

-- Wakes the domain's jobs and origins whose time has come, or `all` of them. Returns how much it moved.
function queues.wake_sleepers(domain, all)
  local sleepers, moved = key('naps:', domain), 0
  local due = all and call('ZRANGE', sleepers, 0, LIMIT.VISIT - 1) or context.due(sleepers, LIMIT.VISIT)
  for _, sleeper in ipairs(due) do
    local count = 1
    if sleeper:find('://', 1, true) then
      count = unpark(domain, sleeper)
    elseif jobs.is_runnable(jobs.find(sleeper)) then
      turns.join(jobs.find(sleeper), domain)
    end
    moved = moved + count
    if count < LIMIT.VISIT then
      call('ZREM', sleepers, sleeper)
    end
    if moved >= LIMIT.VISIT then
      break
    end
  end
  return moved
end

return queues
