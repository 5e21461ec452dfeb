-- What a domain may be sent now: an operator's orders, over its hours, over its plan, over the default.
-- `orders` has each domain's, and `ordered` those domains by name.

local context = require('context')
local meta = require('meta')

local call, now, key = redis.call, context.now, context.key
local WEEK = 7 * 24 * 3600 * SECOND
local NO_LIMITS = {}
local NO_ORDERS, NO_PLAN = { limits = NO_LIMITS }, { limits = NO_LIMITS, hosts = NO_LIMITS }
local budgets, orders_read, plans_read = {}, {}, {}
local default = meta.get('budget') and cmsgpack.unpack(meta.get('budget')) or DEFAULT_BUDGET
-- Most fleets have no orders, and many no plans.
local has_orders, has_plans = call('EXISTS', key('orders')) == 1, call('EXISTS', key('plans')) == 1

budgets.BOUNDLESS = { rate = 1e9, burst = 1e6, concurrency = 1e6 }

function budgets.has_any_orders()
  return has_orders
end

-- For all domains on one server address together, unless the settings have none.
function budgets.of_addresses()
  local packed = meta.get('address_budget')
  return packed and cmsgpack.unpack(packed)
end

-- They are not to be changed.
function budgets.orders(domain)
  if not has_orders then
    return NO_ORDERS
  elseif not orders_read[domain] then
    local packed = call('HGET', key('orders'), domain)
    local orders = packed and cmsgpack.unpack(packed) or NO_ORDERS
    if orders.paused_until and orders.paused_until <= now then
      orders.paused_until = nil
    end
    orders_read[domain] = orders
  end
  return orders_read[domain]
end

function budgets.save_orders(domain, orders)
  has_orders, orders_read[domain] = true, orders
  if next(orders.limits) or orders.paused_until or orders.blocked then
    call('HSET', key('orders'), domain, cmsgpack.pack(orders))
    call('ZADD', key('ordered'), 0, domain)
  else
    call('HDEL', key('orders'), domain)
    call('ZREM', key('ordered'), domain)
  end
end

function budgets.plan(domain)
  if not has_plans then
    return NO_PLAN
  elseif not plans_read[domain] then
    local packed = call('HGET', key('plans'), domain)
    plans_read[domain] = packed and cmsgpack.unpack(packed) or NO_PLAN
  end
  return plans_read[domain]
end

function budgets.has_plan(domain)
  return has_plans and budgets.plan(domain) ~= NO_PLAN
end

-- Puts those of a scheduler's settings in force.
function budgets.replace(new)
  call('UNLINK', key('plans'))
  meta.set('budget', cmsgpack.pack(new.default))
  meta.set('address_budget', new.address and cmsgpack.pack(new.address))
  for domain, plan in pairs(new.domains) do
    call('HSET', key('plans'), domain, cmsgpack.pack(plan))
  end
  plans_read, has_plans, default = {}, true, new.default
  context.wakes.tickets = true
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
    return NO_LIMITS, NEVER
  end
  local shift, shift_ends = row_at(hours.shifts, now)
  local point = (now + shift) % WEEK
  local limits, ends = row_at(hours.week, point)
  return limits, math.min(shift_ends or NEVER, now + (ends or WEEK) - point)
end

function budgets.over(limits, base)
  return {
    rate = limits.rate or base.rate,
    burst = limits.burst or base.burst,
    concurrency = limits.concurrency or base.concurrency,
  }
end

-- It is not to be changed.
function budgets.of(domain)
  if not has_plans and not has_orders then
    return default
  end
  local plan = budgets.plan(domain)
  local budget = plan.pool and plan.pool ~= domain and budgets.of(plan.pool) or default
  if plan ~= NO_PLAN then
    budget = budgets.over(hours_now(plan.hours), budgets.over(plan.limits, budget))
  end
  local limits = budgets.orders(domain).limits
  return next(limits) and budgets.over(limits, budget) or budget
end

function budgets.next_change(domain)
  local plan = budgets.plan(domain)
  if plan == NO_PLAN then
    return NEVER
  end
  local _, own = hours_now(plan.hours)
  local _, shared = hours_now(plan.pool and budgets.plan(plan.pool).hours)
  return math.min(own, shared)
end

return budgets
