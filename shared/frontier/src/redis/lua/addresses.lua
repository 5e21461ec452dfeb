-- What a domain owes to the server address at which it is reached: an operator's orders for it, and its budget.
--
-- That budget is never below the domain's own, so a domain that has its address to itself need not ask. The address
-- says for how long, which the domain's gate keeps as `alone_at` and `alone_until`.

local budgets = require('budgets')
local context = require('context')

local now, max = context.now, math.max
local addresses = {}

-- `list` has spaces between them. Returns the one that pays, which has the strictest orders, and those if it has any.
function addresses.choose(list)
  local chosen, its_orders, most = list:match('%S+'), nil, 0
  if budgets.has_any_orders() then
    for address in list:gmatch('%S+') do
      local orders = budgets.orders(address)
      local weight = orders.blocked and 3 or orders.paused_until and 2 or next(orders.limits) and 1 or 0
      if weight > most then
        chosen, its_orders, most = address, orders, weight
      end
    end
  end
  return chosen, its_orders
end

-- The pool that has to be asked, if any. `state` is that of the domain's gate.
function addresses.pool(address, orders, domain, state)
  local limits = orders and next(orders.limits) and orders.limits
  local base = (limits or state.alone_at ~= address or state.alone_until <= now) and budgets.of_addresses()
  if not base and not limits then
    return nil
  end
  local own = budgets.of(domain)
  local budget = base and {
    rate = max(base.rate, own.rate), burst = max(base.burst, own.burst),
    concurrency = max(base.concurrency, own.concurrency),
  } or { rate = budgets.BOUNDLESS.rate, burst = own.burst, concurrency = budgets.BOUNDLESS.concurrency }
  if limits then
    return { name = address, budget = budgets.over(limits, budget) }
  end
  return { name = address, budget = budget, floor = own }
end

return addresses
