-- An operator's orders: `orders` has each domain's, and `ordered` those domains by name.

local budgets = require('budgets')
local context = require('context')
local delays = require('delays')
local domains = require('domains')
local holds = require('holds')
local journal = require('journal')

local call, now, key = redis.call, context.now, context.key
local orders = {}

function orders.save(domain)
  local own = budgets.orders(domain)
  if next(own.limits) or own.paused_until or own.blocked then
    call('HSET', key('orders'), domain, cmsgpack.pack(own))
    call('ZADD', key('ordered'), 0, domain)
  else
    call('HDEL', key('orders'), domain)
    call('ZREM', key('ordered'), domain)
  end
end

local function apply(own, order)
  if order == 'Reset' then
    own.limits = {}
  elseif order == 'Resume' then
    own.paused_until = nil
  elseif order == 'Unblock' then
    own.blocked = nil
  elseif order.Set then
    for name, value in pairs(order.Set) do
      own.limits[name] = value
    end
  elseif order.Pause then
    own.paused_until = math.min(NEVER, now + order.Pause)
  else
    own.blocked = order.Block
  end
end

function orders.Command(step)
  local domain = step.domain
  local own = budgets.orders(domain)
  local paused_until = own.paused_until
  apply(own, step.order)
  if own.paused_until ~= paused_until then
    journal.add(domain, { Paused = { subject = domain, cause = 'operator', ends = own.paused_until or now } })
  end
  call('ZREM', key('holds'), domain .. ' ' .. domain .. ' operator')
  if own.paused_until then
    holds.note(domain, domain, 'operator', own.paused_until)
  end
  orders.save(domain)
  if step.order.Block then
    delays.start_recall()
  end
  call('ZADD', key('ready'), 'XX', 'LT', now, domain)
  context.wakes_scheduler = true
  return domains.ReadDomain(step)
end

return orders
