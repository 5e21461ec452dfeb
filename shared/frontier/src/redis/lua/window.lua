-- How much of a job's backlog may wait in queues. `meta.window` has the bytes for each job.
--
-- URLs that do not fit join the list `job:<id>:overflow`, from which a scheduler moves them to the store.
-- `job.spill` counts them:
--
--   overflow, bytes  those in that list
--   first, since     the number of the first of them, and since when it has been first
--   segments         the entries of `job:<id>:segments`: files whose URLs have no queue yet
--   stored           URLs in those, and behind the `pointers` in its queues

local context = require('context')
local meta = require('meta')

local call, now, job_key = redis.call, context.now, context.job_key
-- What Redis needs beyond the tasks themselves, as measured.
local URL_BYTES, POINTER_BYTES, DOMAIN_BYTES = 16, 45, 900
local window = {}

function window.size()
  return meta.number('window') or LIMIT.WINDOW_BYTES
end

function window.note_task(job, item)
  job.task_bytes = math.ceil((15 * (job.task_bytes or #item) + #item) / 16)
end

local function is_within(job, size)
  local spill = job.spill
  local waiting = job.counts.accepted - job.counts.settled - (spill and spill.overflow + spill.stored or 0)
  local bytes = waiting * (URL_BYTES + (job.task_bytes or 0)) + (spill and spill.pointers * POINTER_BYTES or 0)
  if not spill and bytes + waiting * DOMAIN_BYTES < size then
    return true
  end
  return bytes + call('HLEN', job_key(job.id, 'domains')) * DOMAIN_BYTES < size
end

function window.has_room(job)
  return is_within(job, window.size())
end

-- For a job whose domains in the window are all slow or paused.
function window.can_stretch(job)
  return is_within(job, math.max(8 * window.size(), LIMIT.WINDOW_BYTES))
end

-- New URLs never pass those that have overflowed.
function window.takes_more(job)
  local spill = job.spill
  return not (spill and spill.overflow + spill.segments > 0) and window.has_room(job)
end

-- Imported here, since most jobs never overflow.
function window.call_scheduler(job)
  local chores = require('chores')
  chores.note('Backlog', job)
end

function window.overflow(job, items)
  local spill = job.spill or { overflow = 0, bytes = 0, first = 0, segments = 0, stored = 0, pointers = 0 }
  job.spill, spill.since = spill, spill.overflow > 0 and spill.since or now
  spill.overflow = call('RPUSH', job_key(job.id, 'overflow'), unpack(items))
  for _, item in ipairs(items) do
    spill.bytes = spill.bytes + #item
  end
  window.call_scheduler(job)
end

-- Whether URLs come faster than they are moved to the store.
function window.is_flooded(job)
  return job.spill ~= nil and job.spill.bytes >= math.max(window.size() / 2, LIMIT.LEAST_WINDOW_BYTES)
end

-- `bytes` is the most that the settings allow for the shard.
function window.resize(bytes, memory_limit)
  if memory_limit > 0 then
    bytes = math.min(bytes, memory_limit / 16 / context.shards)
  end
  local for_each = bytes / math.max(1, call('ZCARD', context.key('jobs')))
  for_each = math.floor(math.max(for_each, math.min(bytes, LIMIT.LEAST_WINDOW_BYTES)))
  if for_each ~= window.size() then
    meta.set('window', for_each)
  end
end

return window
