-- Moves a job's overflow to the store and back. `window` says what is counted.
--
-- A segment is a file of blocks, and `job:<id>:segments` has a pointer to what is left of each. As its
-- blocks come back, the URLs of a queue that is long, or that the window has no room for, stay in the store. The
-- queue gets a pointer to their block.
-- `job:<id>:refills` has the queues whose first item is a pointer.

local backlog = require('backlog')
local context = require('context')
local jobs = require('jobs')
local meta = require('meta')
local places = require('places')
local pressure = require('pressure')
local queues = require('queues')
local server = require('server')
local settle = require('settle')
local wake = require('wake')
local window = require('window')

local call, now, job_key = redis.call, context.now, context.job_key
local READ_BYTES, POINTERS_SKIPPED_AT_ONCE = 256 * 1024, 4
-- While the window has room, a pointer to fewer URLs saves too little to be worth a read of the store.
local LEAST_BEHIND_A_POINTER = 3
local spill = {}

local function spilling_job(step)
  local job = jobs.find(step.job)
  return not jobs.has_ended(job) and job.spill and job or nil
end

-- The workers have room, and none of its domains can take it: those in the window are slow or paused.
local function is_starved(job)
  return jobs.is_runnable(job) and (meta.number('capacity') or 0) > 0 and not meta.get('cache_yields')
    and not pressure.delays_tickets(job) and not (job.account and (job.account.short_until or 0) > now)
    and not places.is_awaited(job)
    and context.earliest(context.key('ready')) > now - LIMIT.RESERVE
end

local function wants_urls(job)
  if job.out_of_time then
    return not pressure.has_piled_records(job)
  end
  return window.has_room(job) or (is_starved(job) and window.can_stretch(job))
end

local function refills(job)
  local list, set = {}, job_key(job.id, 'refills')
  local is_held_up = job.out_of_time and not wants_urls(job)
  for _, queue in ipairs(is_held_up and {} or call('SRANDMEMBER', set, LIMIT.VISIT)) do
    local pointers = {}
    local last = job.out_of_time and POINTERS_SKIPPED_AT_ONCE - 1 or 0
    for i, item in ipairs(call('LRANGE', queues.key(job.id, queue), 0, last)) do
      pointers[i] = #pointers == i - 1 and queues.is_pointer(item) and item or nil
    end
    if pointers[1] then
      list[#list + 1] = { queue = queue, pointers = pointers }
    else
      call('SREM', set, queue)
    end
  end
  return list
end

function spill.ReadBacklog(step)
  local job = spilling_job(step)
  if not job then
    return nil
  end
  backlog.write()
  local state, is_wanted = job.spill, wants_urls(job)
  local has_waited = is_wanted and state.overflow > 0 and now - state.since >= LIMIT.OVERFLOW_WAIT
  return {
    created = job.created, epoch = server.epoch(), out_of_time = job.out_of_time or false,
    first = state.first, overflow = state.overflow, stored = state.stored,
    overflow_fits = is_wanted and state.segments == 0 and (job.out_of_time or window.has_room(job)),
    spills = not job.out_of_time and (state.bytes >= window.size() / 4 or has_waited),
    segment = is_wanted and call('LINDEX', job_key(job.id, 'segments'), 0) or nil,
    refills = refills(job),
  }
end

local function is_in_overflow(job, range)
  return job.created == range.created and server.epoch() == range.epoch and job.spill.first == range.first
end

function spill.ReadOverflow(step)
  local job, range = spilling_job(step), step.range
  if not job or not is_in_overflow(job, range) then
    return {}
  end
  local count = math.min(step.count, math.ceil(READ_BYTES * job.spill.overflow / math.max(1, job.spill.bytes)))
  return call('LRANGE', job_key(job.id, 'overflow'), range.count, range.count + count - 1)
end

local function drop_from_overflow(job, range)
  local state = job.spill
  call('LTRIM', job_key(job.id, 'overflow'), range.count, -1)
  state.first, state.overflow = state.first + range.count, state.overflow - range.count
  state.bytes, state.since = state.bytes - range.bytes, now
  jobs.save(job)
end

function spill.Spill(step)
  local job = spilling_job(step)
  if not job or not is_in_overflow(job, step.range) then
    return false
  end
  drop_from_overflow(job, step.range)
  job.spill.segments = call('RPUSH', job_key(job.id, 'segments'), step.segment)
  job.spill.stored = job.spill.stored + step.range.count
  return true
end

local function append(job, group, has_room)
  local list, items = queues.key(job.id, group.queue), group.items
  local is_long = group.count >= LEAST_BEHIND_A_POINTER and call('LLEN', list) >= LIMIT.VISIT
  if group.pointer and (not items[1] or not has_room or is_long) then
    items = { group.pointer }
    job.spill.stored, job.spill.pointers = job.spill.stored + group.count, job.spill.pointers + 1
  end
  queues.append(job, group.domain, group.queue, items, group.count)
end

local function take_blocks(job, source, count)
  local segments, state = job_key(job.id, 'segments'), job.spill
  if call('LINDEX', segments, 0) ~= source.was then
    return false
  elseif source.rest then
    call('LSET', segments, 0, source.rest)
  else
    call('LPOP', segments)
    state.segments = state.segments - 1
  end
  state.stored = state.stored - count
  return true
end

local function replace_pointers(job, source, step)
  local list = queues.key(job.id, source.queue)
  if table.concat(call('LRANGE', list, 0, #source.pointers - 1)) ~= table.concat(source.pointers) then
    return false
  end
  call('LPOP', list, #source.pointers)
  job.spill.stored, job.spill.pointers = job.spill.stored - step.count, job.spill.pointers - #source.pointers
  for i = #source.items, 1, -1 do
    call('LPUSH', list, source.items[i])
  end
  if step.skipped then
    backlog.change(job.id, source.domain, 0 - step.count)
    -- A parked queue leaves its place when its origin wakes.
    if call('EXISTS', list) == 0 then
      call('ZREM', job_key(job.id, 'lines:', source.domain), source.queue)
    end
  end
  wake.domain(source.domain, job.id, source.queue:match(' (.+)$'))
  return true
end

function spill.Unspill(step)
  local job, source = spilling_job(step), step.source
  if not job or (step.skipped and not job.out_of_time) then
    return 'Stale'
  end
  local has_room = window.has_room(job)
  if source.Overflow and is_in_overflow(job, source.Overflow) then
    drop_from_overflow(job, source.Overflow)
  elseif not (source.Segment and take_blocks(job, source.Segment, step.count))
      and not (source.Queue and replace_pointers(job, source.Queue, step)) then
    return 'Stale'
  end
  for _, group in ipairs(step.groups) do
    append(job, group, has_room)
  end
  if step.skipped then
    settle.skip(job, step.skipped)
  end
  jobs.save(job)
  backlog.write()
  wake.write()
  return wants_urls(job) and 'WantsMore' or 'Enough'
end

return spill
