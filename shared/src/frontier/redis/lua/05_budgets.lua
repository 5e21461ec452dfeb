-- What a domain may be sent now: an operator's orders, over its hours, over its plan, over the default.

local WEEK = 7 * 24 * 3600 * SECOND
local orders_read, plans_read, hash_exists = {}, {}, {}

-- Most fleets have no orders, and many no plans.
local function field_of(hash, domain)
  hash_exists[hash] = hash_exists[hash] or call('EXISTS', key(hash))
  return hash_exists[hash] == 1 and call('HGET', key(hash), domain)
end

local function orders_for(domain)
  if not orders_read[domain] then
    local packed = field_of('orders', domain)
    local orders = packed and unpack_value(packed) or { limits = {} }
    if orders.paused_until and orders.paused_until <= now then
      orders.paused_until = nil
    end
    orders_read[domain] = orders
  end
  return orders_read[domain]
end

local NO_PLAN = { limits = {}, hosts = {} }

local function plan_for(domain)
  if not plans_read[domain] then
    local packed = field_of('plans', domain)
    plans_read[domain] = packed and unpack_value(packed) or NO_PLAN
  end
  return plans_read[domain]
end

-- Of rows that are {from, value}, the value in force at `point`, and where the next one begins.
local function row_at(rows, point)
  local at = 1
  while rows[at + 1] and rows[at + 1][1] <= point do
    at = at + 1
  end
  return rows[at][2], rows[at + 1] and rows[at + 1][1]
end

-- The limits in force, and when they may next change.
local function hours_now(hours)
  if not hours then
    return NONE, NEVER
  end
  local shift, shift_ends = row_at(hours.shifts, now)
  local point = (now + shift) % WEEK
  local limits, ends = row_at(hours.week, point)
  return limits, min(shift_ends or NEVER, now + (ends or WEEK) - point)
end

local function over(limits, base)
  return {
    rate = limits.rate or base.rate,
    burst = limits.burst or base.burst,
    concurrency = limits.concurrency or base.concurrency,
  }
end

local default_budget = meta.budget and unpack_value(meta.budget) or DEFAULT_BUDGET

local function budget_for(domain)
  local plan = plan_for(domain)
  local budget = plan.pool and plan.pool ~= domain and budget_for(plan.pool) or default_budget
  if plan ~= NO_PLAN then
    budget = over(hours_now(plan.hours), over(plan.limits, budget))
  end
  return over(orders_for(domain).limits, budget)
end

local function budget_changes(domain)
  local plan = plan_for(domain)
  local _, own = hours_now(plan.hours)
  local _, shared = hours_now(plan.pool and plan_for(plan.pool).hours)
  return min(own, shared)
end
