-- Shares the workers' places. A ticket holds one from its dispatch to its end.
--
-- Work is of one kind: `browser`, `quick` if its origin's last page took under a second, or else `slow`. A
-- share is one tenant's work of a kind, and a flow is one job's. A domain that lacks a place waits in its
-- flow. The share that holds the fewest places goes first, and in it the flow that does, weighed by priority.
-- Slow work holds its places for longer, so it gets fewer turns.
--
--   held             how many places each share and flow holds, and under `browser` all of that kind
--   waiting          the shares that wait
--   waiting:<share>  its jobs
--   waiting:<flow>   its domains, the longest wait first
--
-- A share's or a job's score is the time of its last turn, and a `unit` later for each place that it holds.

local context = require('context')
local jobs = require('jobs')
local meta = require('meta')

local call, now, key = redis.call, context.now, context.key
local KINDS = { 'browser', 'quick', 'slow' }
-- `elsewhere` is what the other shards hold, if there are any.
local places, held, changes, elsewhere = {}, {}, {}, nil

local function share_of(kind, tenant)
  return kind .. ' tenant ' .. (tenant or '')
end

local function flow_of(kind, job_id)
  return kind .. ' job ' .. job_id
end

-- Ten points of priority are worth as much as a whole job.
local function unit_of(job)
  local priority = job.rules.priority
  return math.floor(LIMIT.PLACE * (10 - math.min(0, priority)) / (10 + math.max(0, priority)))
end

local named = { browser = {}, quick = {}, slow = {} }

-- Made once for each flow in a batch.
local function names_of(kind, job_id, tenant)
  if not named[kind][job_id] then
    local share, job = share_of(kind, tenant), jobs.find(job_id)
    named[kind][job_id] =
      { share = share, flow = flow_of(kind, job_id), jobs = 'waiting:' .. share, unit = job and unit_of(job) }
  end
  return named[kind][job_id]
end

local function count(name)
  held[name] = held[name] or tonumber(call('ZSCORE', key('held'), name)) or 0
  return held[name] + (changes[name] and changes[name].by or 0) + (elsewhere and elsewhere[name] or 0)
end

local function change(name, by, set, member, unit)
  local earlier = changes[name]
  if earlier then
    earlier.by = earlier.by + by
  else
    changes[name] = { by = by, set = set, member = member, unit = unit }
  end
end

-- Changes are summed up, so whatever reads or sets a score calls this first.
local function write()
  local has_waiters = next(changes) and call('EXISTS', key('waiting')) == 1
  for name, sum in pairs(changes) do
    -- Other shards learn of a free place by this one's next dispatch.
    if sum.by < 0 and (has_waiters or context.is_part) then
      context.wakes.tickets = true
    end
    held[name] = tonumber(call('ZINCRBY', key('held'), context.digits(sum.by), name))
    if held[name] <= 0 then
      call('ZREM', key('held'), name)
    end
    if has_waiters and sum.unit then
      call('ZADD', key(sum.set), 'XX', 'INCR', sum.by * sum.unit, sum.member)
    end
  end
  changes = {}
end

context.on_finish(write)

function places.count_elsewhere(counts)
  elsewhere = counts
end

-- What the other shards must know of this one.
function places.usage(capacity, tickets)
  write()
  local largest, list = call('ZREVRANGE', key('held'), 0, LIMIT.VISIT - 1, 'WITHSCORES'), {}
  for i = 1, #largest, 2 do
    list[#list + 1] = { largest[i], tonumber(largest[i + 1]) }
  end
  return { capacity = capacity, tickets = tickets, held = list, has_waiters = call('EXISTS', key('waiting')) == 1 }
end

-- Whether any of the job's domains waits for a place.
function places.is_awaited(job)
  for _, kind in ipairs(KINDS) do
    if call('EXISTS', key('waiting:', flow_of(kind, job.id))) == 1 then
      return true
    end
  end
  return false
end

function places.kind(job, site)
  return job.rules.renders and 'browser' or site.quick and 'quick' or 'slow'
end

-- `by` is below zero when tickets end.
function places.hold(kind, job_id, tenant, by)
  local names = names_of(kind, job_id, tenant)
  change(names.share, by, 'waiting', names.share, LIMIT.PLACE)
  change(names.flow, by, names.jobs, job_id, names.unit)
  if kind == 'browser' then
    change('browser', by)
  end
end

-- How many of the `free` places a job may take. A share leaves some of them, so that no work can fill the
-- workers, and a job that holds none may take one of those. Jobs in different shards take no turns with
-- each other, so there it may take as many as it leaves.
function places.room(free, job, kind)
  if kind == 'browser' then
    free = math.min(free, (meta.number('renders') or 0) - count('browser'))
  end
  if free <= 0 then
    return 0
  end
  local names = names_of(kind, job.id, job.rules.tenant)
  local in_share, greed = count(names.share), LIMIT.HELD_FOR_EACH_FREE
  local room = math.ceil((greed * free - in_share) / (greed + 1))
  if room > 0 then
    return room
  end
  return in_share < 2 * greed * free and count(names.flow) < (elsewhere and free or 1) and 1 or 0
end

local function score(job, kind, only_if)
  local share = share_of(kind, job.rules.tenant)
  write()
  call('ZADD', key('waiting:', share), only_if, now + count(flow_of(kind, job.id)) * unit_of(job), job.id)
  call('ZADD', key('waiting'), only_if, now + count(share) * LIMIT.PLACE, share)
end

function places.wait(job, kind, domain)
  local flow = key('waiting:', flow_of(kind, job.id))
  if call('ZADD', flow, 'NX', now, domain) == 1 and call('ZCARD', flow) == 1 then
    score(job, kind, 'NX')
  end
end

local function leave(kind, share, job_id)
  call('UNLINK', key('waiting:', flow_of(kind, job_id)))
  if call('ZREM', key('waiting:', share), job_id) == 1 and call('EXISTS', key('waiting:', share)) == 0 then
    call('ZREM', key('waiting'), share)
  end
end

-- For a job that does not run. If it is resumed, it rejoins its domains.
function places.forget(job)
  for _, kind in ipairs(KINDS) do
    leave(kind, share_of(kind, job.rules.tenant), job.id)
  end
end

-- The first in turn, and some others: the first may all wait for a browser.
local function next_shares()
  local shares = call('ZRANGE', key('waiting'), 0, LIMIT.VISIT - 1)
  for _, share in ipairs(shares[LIMIT.VISIT] and call('ZRANDMEMBER', key('waiting'), LIMIT.VISIT) or {}) do
    shares[#shares + 1] = share
  end
  return shares
end

-- Takes the domain whose turn it is out of its flow. Returns nil if none that waits has room.
function places.call_next(free)
  write()
  for _, share in ipairs(free > 0 and next_shares() or {}) do
    local kind, job = share:match('^%a+'), jobs.find(call('ZRANGE', key('waiting:', share), 0, 0)[1])
    if places.room(free, job, kind) > 0 then
      local first = call('ZRANGE', key('waiting:', flow_of(kind, job.id)), 0, 1)
      if first[2] then
        call('ZREM', key('waiting:', flow_of(kind, job.id)), first[1])
      else
        leave(kind, share, job.id)
      end
      score(job, kind, 'XX')
      return job, first[1]
    end
  end
end

-- The first members of a sorted set, and how many each of them stands for.
local function sample(set, size)
  local first = call('ZRANGE', set, 0, size - 1)
  return first, #first < size and 1 or call('ZCARD', set) / size
end

-- Some of the flows that wait for anything but a browser: each one's job, the key of its domains, and how
-- many flows it stands for.
function places.some_waiting()
  local flows = {}
  local shares, share_weight = sample(key('waiting'), LIMIT.SAMPLED)
  for _, share in ipairs(shares) do
    local kind = share:match('^%a+')
    local ids, weight = sample(key('waiting:', share), LIMIT.SAMPLED_JOBS)
    for _, id in ipairs(kind ~= 'browser' and ids or {}) do
      flows[#flows + 1] = { job = id, domains = key('waiting:', flow_of(kind, id)), weight = share_weight * weight }
    end
  end
  return flows
end

return places
