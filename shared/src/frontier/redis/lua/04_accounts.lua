-- A tenant's account: what it is charged, and what it is told. A tenant is a key's name or a token's subject.
--
--   keys, key_names        each key's record, and their names in order
--   tiers                  those of the API scheduler that started last
--   usage:<tenant>         its quota's state
--   webhooks, webhook_due  events that wait to be delivered, and when

local accounts = { keys = {}, tiers = {} }

local function read_once(hash, field)
  local read = accounts[hash]
  if read[field] == nil then
    local packed = call('HGET', key(hash), field)
    read[field] = packed and unpack_value(packed)
  end
  return read[field] or nil
end

local function save_key(record)
  accounts.keys[record.name] = record
  call('HSET', key('keys'), record.name, pack(record))
end

function accounts.unfinished_jobs(tenant)
  return call('ZCOUNT', key('jobs:' .. tenant), 0, 0)
end

local function announce(tenant, event)
  local record = read_once('keys', tenant)
  if not record or not record.webhook then return end
  if record.waiting >= LIMIT.WEBHOOKS then
    record.dropped = record.dropped + 1
  else
    record.waiting = record.waiting + 1
    local number = (tonumber(meta.webhooks) or 0) + 1
    local id = string.format('msg_%.0f_%d', now, number)
    set_meta('webhooks', number)
    call('HSET', key('webhooks'), id, pack({ id = id, tenant = tenant, at = now, event = event, attempts = 0 }))
    call('ZADD', key('webhook_due'), now, id)
  end
  save_key(record)
end

-- Returns its wait in line, and whether this has flagged the tenant.
local function charge_tenant(tenant, rule, cost)
  local name = 'usage:' .. tenant
  local wait, state = quota.spend(rule, name, cost), cell(name)
  local is_sliding = rule.algorithm == 'sliding_window'
  local used = is_sliding and quota.in_use(rule, state) or state.used
  if used >= 0.8 * rule.limit and (state.warned_until or 0) <= now then
    state.warned_until = is_sliding and now + rule.period or state.window_ends
    announce(tenant, { QuotaLow = { used = used, limit = rule.limit } })
  end
  local is_early = rule.period > LIMIT.RUSH and now < state.window_ends - rule.period + LIMIT.RUSH
  local is_rush = is_early and 2 * state.used >= rule.limit and 2 * (state.used - cost) < rule.limit
  local record = is_rush and read_once('keys', tenant)
  if record then
    record.flagged = now
    save_key(record)
  end
  return wait, is_rush
end

-- A job's `credit` is the URLs that it has paid for and that have no ticket.
local function add_credit(job)
  if job.account then
    job.account.credit = job.account.credit + 1
    save_job(job)
  end
end

local function rule_and_cost(job)
  local tier = read_once('tiers', (read_once('keys', job.rules.tenant) or job.account).tier)
    or read_once('tiers', 'free')
  return tier.quota, min(job.rules.cost, tier.quota.capacity)
end

-- How many tickets the job can pay for. If none, also when to look again.
local function affordable(job)
  if not job.account then return LIMIT.VISIT end
  local rule, cost = rule_and_cost(job)
  local state = cell('usage:' .. job.rules.tenant)
  local wait = quota.wait(rule, state, cost, 0)
  local at_once = rule.algorithm == 'leaky_bucket' and 1 or max(1, floor(quota.usage(rule, state).remaining / cost))
  local count = job.account.credit + (wait == 0 and at_once or 0)
  job.account.short_until = count == 0 and now + wait or nil
  save_job(job)
  -- The tier may be changed meanwhile.
  return count, now + min(wait, LIMIT.IDLE)
end

local function pay_for_tickets(job, count)
  if not job.account then return end
  local owed, rule, cost = count - job.account.credit, rule_and_cost(job)
  job.account.credit = max(0, 0 - owed)
  if owed > 0 then charge_tenant(job.rules.tenant, rule, owed * cost) end
end
