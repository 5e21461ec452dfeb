-- The live processes: `schedulers` and `workers`, by when they lapse.

local budgets = require('budgets')
local context = require('context')
local issued = require('issued')
local leases = require('leases')
local meta = require('meta')
local server = require('server')

local call, now, key = redis.call, context.now, context.key
local fleet = {}

-- `kind` is 'capacity' or 'renders': a sum in `meta`, and each member's part of it in a hash.
local function set_capacity(kind, member, capacity)
  local parts = key('members:', kind)
  local change = capacity - (tonumber(call('HGET', parts, member)) or 0)
  if change == 0 then
    return
  elseif capacity > 0 then
    call('HSET', parts, member, capacity)
  else
    call('HDEL', parts, member)
  end
  meta.set(kind, (meta.number(kind) or 0) + change)
  context.wakes.tickets = true
end

function fleet.drop_lapsed()
  call('ZREMRANGEBYSCORE', key('schedulers'), '-inf', now)
  for _, member in ipairs(context.due(key('workers'), LIMIT.CHUNK)) do
    call('ZREM', key('workers'), member)
    set_capacity('capacity', member, 0)
    set_capacity('renders', member, 0)
  end
end

function fleet.ReadLayout()
  return meta.get('format') and (meta.number('shards') or 1) or nil
end

function fleet.Resize(step)
  if not context.is_part then
    if call('EXISTS', key('jobs')) == 1 then
      return false
    end
    meta.set('shards', step.shards > 1 and step.shards or nil)
  end
  -- The budgets start anew in other shards.
  server.start_epoch()
  return true
end

function fleet.Join(step)
  server.notice_restart()
  if context.is_part then
    -- Now, so that it is safe by the time that a job relies on it.
    server.born()
  end
  local data_lost = step.returning and not meta.get('store')
  if data_lost then
    meta.set('data_lost', now)
    server.start_epoch()
  end
  if not meta.get('store') then
    meta.set('store', step.store)
  end
  if step.budgets and meta.get('store') == step.store then
    budgets.replace(step.budgets)
    meta.set('budgets_of', step.scheduler)
  end
  return { store = meta.get('store'), data_lost = data_lost }
end

function fleet.Beat(step)
  local members = key(step.role .. 's')
  if step.capacity then
    call('ZADD', members, now + LIMIT.LAPSE, step.member)
  else
    call('ZREM', members, step.member)
  end
  set_capacity('capacity', step.member, step.capacity or 0)
  set_capacity('renders', step.member, step.renders)
  server.notice_restart()
  return meta.get('store') ~= nil and (step.role == 'worker' or meta.get('budget') ~= nil)
end

function fleet.ReadSchedulers()
  return {
    alive = call('ZRANGEBYSCORE', key('schedulers'), now + 1, '+inf'),
    budgets_of = meta.get('budgets_of'), tiers_of = meta.get('tiers_of'),
  }
end

local function entries(hash)
  local fields, list = call('HGETALL', key(hash)), {}
  for i = 1, #fields, 2 do
    list[#list + 1] = { fields[i], cmsgpack.unpack(fields[i + 1]) }
  end
  return list
end

function fleet.ReadSettings()
  local budget = meta.get('budget')
  return {
    budget = budget and cmsgpack.unpack(budget), address_budget = budgets.of_addresses(),
    plans = entries('plans'), tiers = entries('tiers'),
  }
end

function fleet.ReadFleet()
  issued.write()
  local held_until = meta.number('held_until') or 0
  return {
    now = now, workers = leases.count('workers'), schedulers = leases.count('schedulers'),
    capacity = meta.number('capacity') or 0, tickets = call('HLEN', issued.URLS),
    has_browser = (meta.number('renders') or 0) > 0,
    store = meta.get('store'), full = meta.get('full') ~= nil,
    awaits_orders = meta.get('restarted') ~= nil and not meta.get('restored'),
    held_until = held_until > now and held_until or nil, data_lost_at = meta.number('data_lost'),
  }
end

return fleet
