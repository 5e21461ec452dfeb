-- The API's four ways to limit a cost. A rule is {algorithm, limit, period, capacity}, and `name` is the
-- cell of its state. Each spend updates what all four need, so that a tier can change its algorithm and
-- forget nothing:
--
--   used, window_ends   a window that begins with its first spend
--   slices              {time of the last spend, cost} for each sixtieth of a period
--   level, at           a bucket that drains at limit / period

local cells = require('cells')
local context = require('context')

local now = context.now
local min, max, floor = math.min, math.max, math.floor
local ROUNDING, SLICES = 1e-9, 60
local quotas = {}

function quotas.state(name)
  return cells.get('', name)
end

local function level_of(rule, state)
  return max(0, (state.level or 0) - (now - (state.at or now)) * rule.limit / rule.period)
end

function quotas.in_use(rule, name)
  local state = quotas.state(name)
  if rule.algorithm == 'fixed_window' then
    return (state.window_ends or 0) > now and state.used or 0
  elseif rule.algorithm ~= 'sliding_window' then
    return level_of(rule, state)
  end
  local sum = 0
  for _, slice in ipairs(state.slices or {}) do
    sum = sum + (slice[1] + rule.period > now and slice[2] or 0)
  end
  return sum
end

-- The hundredth of a microsecond is for the rounding of floats.
local function time_to_drain(rule, level)
  return max(0, math.ceil(level * rule.period / rule.limit - 0.01))
end

-- How long until `cost` fits. In a leaky bucket a request may wait for as long as `patience`.
function quotas.wait(rule, name, cost, patience)
  local state, in_use = quotas.state(name), quotas.in_use(rule, name)
  local excess = in_use + cost - rule.capacity
  if rule.algorithm == 'leaky_bucket' then
    return max(time_to_drain(rule, excess), time_to_drain(rule, in_use) - patience)
  elseif rule.algorithm == 'token_bucket' then
    return time_to_drain(rule, excess)
  elseif excess <= 0 then
    return 0
  elseif rule.algorithm == 'fixed_window' then
    return state.window_ends - now
  end
  for _, slice in ipairs(state.slices) do
    excess = excess - (slice[1] + rule.period > now and slice[2] or 0)
    if excess <= 0 then
      return slice[1] + rule.period - now
    end
  end
end

-- Returns how long it must wait in a leaky bucket.
function quotas.spend(rule, name, cost)
  local state, slices = quotas.state(name), {}
  local level = level_of(rule, state)
  state.level, state.at = min(rule.capacity, level + cost), now
  if (state.window_ends or 0) <= now then
    state.used, state.window_ends = 0, now + rule.period
  end
  state.used = state.used + cost
  for _, slice in ipairs(state.slices or {}) do
    slices[#slices + 1] = slice[1] + rule.period > now and slice or nil
  end
  local last, length = slices[#slices], rule.period / SLICES
  if last and floor(last[1] / length) == floor(now / length) then
    last[1], last[2] = now, last[2] + cost
  else
    slices[#slices + 1] = { now, cost }
  end
  state.slices = slices
  cells.keep(state, min(NEVER, now + max(rule.period, time_to_drain(rule, state.level))))
  return rule.algorithm == 'leaky_bucket' and time_to_drain(rule, level) or 0
end

-- Takes it off the latest spends.
function quotas.refund(name, cost)
  local state = quotas.state(name)
  if not state.used then
    return
  end
  state.used, state.level = max(0, state.used - cost), max(0, state.level - cost)
  for i = #state.slices, 1, -1 do
    local slice = state.slices[i]
    slice[2], cost = max(0, slice[2] - cost), max(0, cost - slice[2])
  end
  cells.keep(state, now)
end

function quotas.usage(rule, name)
  return {
    limit = rule.capacity,
    remaining = max(0, floor(rule.capacity - quotas.in_use(rule, name) + ROUNDING)),
    reset = now + quotas.wait(rule, name, rule.capacity, NEVER),
  }
end

return quotas
