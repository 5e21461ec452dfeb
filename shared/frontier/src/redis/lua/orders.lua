-- Applies the store's log of orders. `meta.applied` is the number of the last entry that it has.

local budgets = require('budgets')
local context = require('context')
local delays = require('delays')
local holds = require('holds')
local journal = require('journal')
local meta = require('meta')
local server = require('server')
local tenants = require('tenants')

local call, now, key = redis.call, context.now, context.key
local orders = {}

local function apply_to_domain(domain, new)
  local paused_until = new.paused_until and new.paused_until > now and new.paused_until or nil
  if paused_until ~= budgets.orders(domain).paused_until then
    journal.add(domain, { Paused = { subject = domain, cause = 'operator', ends = paused_until or now } })
  end
  holds.remove(domain, domain, 'operator')
  if paused_until then
    holds.note(domain, domain, 'operator', paused_until)
  end
  budgets.save_orders(domain, { limits = new.limits, paused_until = paused_until, blocked = new.blocked })
  call('ZADD', key('ready'), 'XX', 'LT', now, domain)
  -- One that waits for a place is not among them, and its URLs need none to end.
  if new.blocked and call('EXISTS', key('turns:', domain)) == 1 then
    call('ZADD', key('ready'), 'NX', now, domain)
  end
end

-- A key's flag and its count of events are only in Redis.
local function apply_to_key(new)
  local old = tenants.key(new.name) or { waiting = 0, dropped = 0 }
  new.waiting, new.dropped = old.waiting, old.dropped
  new.flagged = old.created == new.created and old.flagged or nil
  tenants.save_key(new)
  call('ZADD', key('key_names'), 0, new.name)
end

local function epoch_if_bound()
  return meta.get('store') and server.epoch()
end

function orders.ReadOrderState()
  local predates_log = meta.number('format') == 1
  return {
    now = now, epoch = epoch_if_bound(), applied = meta.number('applied') or 0,
    is_restored = server.has_orders(), predates_log = predates_log,
  }
end

function orders.ApplyOrders(step)
  local applied = meta.number('applied') or 0
  if step.epoch ~= epoch_if_bound() or applied < step.after then
    return false
  elseif applied > step.after then
    return true
  end
  local blocks = false
  for _, change in ipairs(step.entry.domains) do
    apply_to_domain(change[1], change[2])
    blocks = blocks or change[2].blocked
  end
  for _, change in ipairs(step.elsewhere) do
    budgets.save_orders(change[1], change[2])
  end
  for _, new in ipairs(step.entry.keys) do
    apply_to_key(new)
  end
  if blocks then
    delays.recall_all()
  end
  meta.set('applied', step.upto)
  context.wakes.tickets = true
  return true
end

function orders.EndRestore(step)
  if step.epoch == epoch_if_bound() then
    meta.set('restored', 1)
    context.wakes.tickets = true
  end
end

return orders
