-- Live processes, the operator's orders, and the sweep for whatever has lapsed.

-- `kind` is 'capacity' or 'renders': a sum in `meta`, and each member's part of it in a hash.
local function set_capacity(kind, member, capacity)
  local parts = key('members:' .. kind)
  local change = capacity - (tonumber(call('HGET', parts, member)) or 0)
  if change == 0 then
    return
  elseif capacity > 0 then
    call('HSET', parts, member, capacity)
  else
    call('HDEL', parts, member)
  end
  set_meta(kind, (tonumber(meta[kind]) or 0) + change)
  stirred = true
end

function steps.Join(step)
  notice_restart()
  local data_lost = step.returning and not meta.store
  if data_lost then
    set_meta('data_lost', now)
    set_meta('restarted', now)
  end
  if not meta.store then
    set_meta('store', step.store)
  end
  if step.budgets and meta.store == step.store then
    call('UNLINK', key('plans'))
    set_meta('budget', pack(step.budgets.default))
    for domain, plan in pairs(step.budgets.domains) do
      call('HSET', key('plans'), domain, pack(plan))
    end
    plans_read, hash_exists, default_budget, stirred = {}, {}, step.budgets.default, true
  end
  return { store = meta.store, data_lost = data_lost }
end

function steps.Beat(step)
  local members = key(step.role .. 's')
  if step.capacity then
    call('ZADD', members, now + LIMIT.LAPSE, step.member)
  else
    call('ZREM', members, step.member)
  end
  set_capacity('capacity', step.member, step.capacity or 0)
  set_capacity('renders', step.member, step.renders)
  notice_restart()
  return meta.store ~= nil and (step.role == 'worker' or meta.budget ~= nil)
end

function steps.ReadFleet()
  local held_until = tonumber(meta.held_until) or 0
  return {
    now = now, workers = live('workers'), schedulers = live('schedulers'),
    capacity = tonumber(meta.capacity) or 0, tickets = call('HLEN', key('tickets')),
    store = meta.store, full = meta.full ~= nil,
    held_until = held_until > now and held_until or nil, data_lost_at = tonumber(meta.data_lost),
  }
end

local function save_orders(domain)
  local orders = orders_for(domain)
  if next(orders.limits) or orders.paused_until or orders.blocked then
    call('HSET', key('orders'), domain, pack(orders))
    call('ZADD', key('ordered'), 0, domain)
  else
    call('HDEL', key('orders'), domain)
    call('ZREM', key('ordered'), domain)
  end
end

local function is_in_grace(grace)
  if now - (tonumber(meta.swept) or now) > grace then
    set_meta('grace_ends', now + grace)
  end
  set_meta('swept', now)
  return now < (tonumber(meta.grace_ends) or 0)
end

function steps.Sweep(step)
  call('ZREMRANGEBYSCORE', key('schedulers'), '-inf', now)
  for _, member in ipairs(due(key('workers'), LIMIT.CHUNK)) do
    call('ZREM', key('workers'), member)
    set_capacity('capacity', member, 0)
    set_capacity('renders', member, 0)
  end
  for _, hold in ipairs(due(key('holds'), LIMIT.CHUNK)) do
    call('ZREM', key('holds'), hold)
    if hold:match(' operator$') then
      save_orders(hold:match('^%S+'))
    end
  end
  local in_grace = is_in_grace(step.grace)
  for _, id in ipairs(in_grace and {} or due(key('intakes'), 1)) do
    seal(find_job(id), 'intake_interrupted')
  end
  end_job_times()
  sweep_cache()
  if memory_is_short() ~= (meta.full ~= nil) then
    set_meta('full', not meta.full and 1 or nil)
  end
  local lapsed = in_grace and 0 or lapse_tickets()
  return { lapsed = lapsed, to_archive = call('ZRANGE', key('to_archive'), 0, LIMIT.CHUNK - 1) }
end

local function trouble_as_hold(health, subject)
  local ends = not health.probe and health.paused_until or now
  return health.trouble and { subject = subject, cause = health.trouble.cause, ends = ends }
end

function steps.ReadDomain(step)
  write_unsettled()
  local domain = step.domain
  return {
    domain = domain, budget = budget_for(domain), orders = orders_for(domain), pool = plan_for(domain).pool,
    waiting = tonumber(call('ZSCORE', key('backlog'), domain)) or 0, open = live('slots:' .. domain),
    refusing = trouble_as_hold(cell('gate:' .. domain), domain),
  }
end

function steps.ListDomains(step)
  write_unsettled()
  local reports, last = {}, step.from + LIMIT.CHUNK - 1
  local domains = step.which == 'Busy' and call('ZREVRANGE', key('backlog'), step.from, last)
    or call('ZRANGE', key('ordered'), step.from, last)
  for i, domain in ipairs(domains) do
    reports[i] = steps.ReadDomain({ domain = domain })
  end
  return reports
end

local function apply_order(orders, order)
  if order == 'Reset' then
    orders.limits = {}
  elseif order == 'Resume' then
    orders.paused_until = nil
  elseif order == 'Unblock' then
    orders.blocked = nil
  elseif order.Set then
    for name, value in pairs(order.Set) do
      orders.limits[name] = value
    end
  elseif order.Pause then
    orders.paused_until = min(NEVER, now + order.Pause)
  else
    orders.blocked = order.Block
  end
end

function steps.Command(step)
  local domain = step.domain
  local orders = orders_for(domain)
  local paused_until = orders.paused_until
  apply_order(orders, step.order)
  if orders.paused_until ~= paused_until then
    journal(domain, { Paused = { subject = domain, cause = 'operator', ends = orders.paused_until or now } })
  end
  call('ZREM', key('holds'), domain .. ' ' .. domain .. ' operator')
  if orders.paused_until then
    note_hold(domain, domain, 'operator', orders.paused_until)
  end
  save_orders(domain)
  if step.order.Block then
    start_recall()
  end
  call('ZADD', key('ready'), 'XX', 'LT', now, domain)
  stirred = true
  return steps.ReadDomain(step)
end
