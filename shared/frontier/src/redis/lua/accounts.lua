-- What a tenant is charged. `usage:<tenant>` is the state of its quota, and `usage:<tenant> <address>`
-- that of its tier's limit for one address.

local context = require('context')
local jobs = require('jobs')
local quotas = require('quotas')
local tenants = require('tenants')
local webhooks = require('webhooks')

local now = context.now
local min, max = math.min, math.max
local accounts = {}

-- Nil while no scheduler has the tier.
function accounts.usage(tenant, tier_name)
  local tier = tenants.tier(tier_name)
  local usage = tier and quotas.usage(tier.quota, 'usage:' .. tenant)
  if usage then
    usage.tier = tier_name
  end
  return usage
end

-- Returns its wait in a leaky bucket, and whether this has flagged the tenant.
local function charge(tenant, rule, cost)
  local name = 'usage:' .. tenant
  local wait, state = quotas.spend(rule, name, cost), quotas.state(name)
  local is_sliding = rule.algorithm == 'sliding_window'
  local used = is_sliding and quotas.in_use(rule, name) or state.used
  if used >= 0.8 * rule.limit and (state.warned_until or 0) <= now then
    state.warned_until = is_sliding and now + rule.period or state.window_ends
    webhooks.announce(tenant, { QuotaLow = { used = used, limit = rule.limit } })
  end
  local is_early = rule.period > LIMIT.RUSH and now < state.window_ends - rule.period + LIMIT.RUSH
  local is_rush = is_early and 2 * state.used >= rule.limit and 2 * (state.used - cost) < rule.limit
  local record = is_rush and tenants.key(tenant)
  if record then
    record.flagged = now
    tenants.save_key(record)
  end
  return wait, is_rush
end

-- A refusal, if the tenant's quota or its address's lacks room. It names the one that takes longest.
function accounts.refuse_request(tenant, tier, address, cost)
  local longest, by = 0, nil
  local rules = { quota = tier.quota, address = tier.ip_limit }
  for limit, rule in pairs(cost > 0 and rules or {}) do
    if cost > rule.capacity then
      return { TooCostly = { most = rule.capacity } }
    end
    local name = 'usage:' .. tenant .. (limit == 'address' and ' ' .. address or '')
    local wait = quotas.wait(rule, name, cost, LIMIT.BUCKET_WAIT)
    if wait > longest then
      longest, by = wait, limit
    end
  end
  return by and { Limited = { by = by, wait = longest } }
end

-- Returns what `charge` does.
function accounts.pay_for_request(tenant, tier, address, cost)
  if tier.ip_limit then
    quotas.spend(tier.ip_limit, 'usage:' .. tenant .. ' ' .. address, cost)
  end
  return charge(tenant, tier.quota, cost)
end

local function rule_and_cost(job)
  local tier = tenants.tier((tenants.key(job.rules.tenant) or job.account).tier) or tenants.tier('free')
  return tier.quota, min(job.rules.cost, tier.quota.capacity)
end

-- A part has only what its head has paid for, and asks for more before that runs out.
local function prepaid(job)
  local credit, short_until = job.account.credit, job.account.short_until or 0
  if short_until > now then
    return credit, min(short_until, now + LIMIT.CHORE)
  elseif credit <= LIMIT.VISIT / 2 and job.paid < job.counts.accepted - job.free then
    local chores = require('chores')
    chores.note('Shards', job)
  end
  return credit, now + LIMIT.RESERVE
end

-- How many tickets a tenant's job can pay for. If none, also when to look again.
function accounts.affordable(job)
  if context.is_part then
    return prepaid(job)
  end
  local rule, cost = rule_and_cost(job)
  local name = 'usage:' .. job.rules.tenant
  local wait = quotas.wait(rule, name, cost, 0)
  local remaining = quotas.usage(rule, name).remaining
  local at_once = rule.algorithm == 'leaky_bucket' and 1 or max(1, math.floor(remaining / cost))
  local count = job.account.credit + (wait == 0 and at_once or 0)
  job.account.short_until = count == 0 and now + wait or nil
  jobs.save(job)
  -- The tier may be changed meanwhile.
  return count, now + min(wait, LIMIT.IDLE)
end

function accounts.pay_for_tickets(job, count)
  local owed = count - job.account.credit
  job.account.credit = max(0, 0 - owed)
  jobs.save(job)
  if owed > 0 then
    local rule, cost = rule_and_cost(job)
    charge(job.rules.tenant, rule, owed * cost)
  end
end

function accounts.refund(job, count)
  local _, cost = rule_and_cost(job)
  quotas.refund('usage:' .. job.rules.tenant, count * cost)
end

return accounts
