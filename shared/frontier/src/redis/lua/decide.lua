-- The one step that checks an API request's key and all of its limits.
--
--   calls:<tenant>       the leases of its requests in flight
--   address:<address>    the quota of requests with no valid key
--   once:<tenant> <key>  the job that an Idempotency-Key has made

local accounts = require('accounts')
local cells = require('cells')
local context = require('context')
local jobs = require('jobs')
local leases = require('leases')
local quotas = require('quotas')
local server = require('server')
local tenants = require('tenants')

local call, now, key = redis.call, context.now, context.key
local decide = {}

local function limited(by, wait)
  return { Limited = { by = by, wait = wait } }
end

local function forbidden(what, most)
  return { Forbidden = { what = what, most = most or 0 } }
end

local function turn_away(guard)
  local name = 'address:' .. guard.address
  local wait = quotas.wait(guard.rule, name, 1, 0)
  if wait == 0 then
    quotas.spend(guard.rule, name, 1)
  end
  local usage = quotas.usage(guard.rule, name)
  usage.tier = ''
  return { ruling = wait > 0 and limited('address', wait) or 'Unknown', usage = usage }
end

local function beyond_tier(tier, demand)
  local job = demand.job
  if demand.permits and not tier.permits then
    return forbidden('permits')
  elseif not job then
    return nil
  end
  local has_mode = false
  for _, mode in ipairs(tier.modes) do
    has_mode = has_mode or mode == job.mode
  end
  local rules = job.create.rules
  if not has_mode then
    return forbidden('mode')
  elseif rules.priority > tier.max_priority then
    return forbidden('priority', tier.max_priority)
  elseif math.max(job.seeds, rules.max_pages or 0) > tier.max_pages then
    return forbidden('max_pages', tier.max_pages)
  end
end

local function beyond_calls(step, tier, tenant)
  local calls = 'calls:' .. tenant
  if step.call and leases.count(calls) >= tier.concurrency and not leases.is_held(calls, step.call) then
    return limited('concurrency', SECOND)
  end
end

local function beyond_jobs(demand, tier, tenant)
  if not demand.job and not demand.reopens then
    return nil
  elseif tenants.unfinished_jobs(tenant) >= tier.max_jobs then
    return limited('jobs', LIMIT.JOBS_RECHECK)
  end
  return server.memory_is_short() and 'Full' or nil
end

local function start_job(new, tier_name, tier, replay_name)
  -- Imported here, so that a flood of refusals does not build it.
  local intake = require('intake')
  local rules = new.create.rules
  rules.max_pages = rules.max_pages or tier.max_pages
  intake.create(new.create)
  jobs.find(new.create.job).account = { tier = tier_name, credit = new.seeds, awaited = new.awaited }
  if replay_name then
    local first = cells.put('once:', replay_name, { job = new.create.job, request = new.once.request })
    cells.keep(first, now + LIMIT.REPLAYS)
  end
end

local function rule_on(step, tenant, tier_name, tier)
  local demand = step.demand
  local once = demand.job and demand.job.once
  local replay_name = once and tenant .. ' ' .. once.key
  local first = once and cells.get('once:', replay_name).job and cells.get('once:', replay_name)
  local refusal
  if first then
    refusal = first.request ~= once.request and 'OtherRequest' or beyond_calls(step, tier, tenant)
  else
    refusal = beyond_tier(tier, demand) or accounts.refuse_request(tenant, tier, step.guard.address, demand.cost)
      or beyond_calls(step, tier, tenant) or beyond_jobs(demand, tier, tenant)
  end
  if refusal then
    return refusal
  end
  if step.call then
    leases.grant('calls:' .. tenant, step.call, now + LIMIT.LAPSE)
  end
  if first or demand.cost == 0 then
    return { Admitted = { wait = 0, flagged = false, replay = first and first.job } }
  end
  local wait, flagged = accounts.pay_for_request(tenant, tier, step.guard.address, demand.cost)
  if demand.job then
    start_job(demand.job, tier_name, tier, replay_name)
  end
  return { Admitted = { wait = wait, flagged = flagged } }
end

local function is_proven(record, digest)
  return record.digest == digest or (record.former and record.former[1] == digest and now < record.former[2])
end

function decide.Decide(step)
  local caller = step.caller
  if caller and not server.has_orders() then
    return { ruling = 'NotReady' }
  end
  local record = caller and (caller.proof.Tier and { tier = caller.proof.Tier } or tenants.key(caller.name))
  if not record or not is_proven(record, caller.proof.Digest) then
    return turn_away(step.guard)
  end
  local tier = tenants.tier(record.tier)
  local ruling = tier and rule_on(step, caller.name, record.tier, tier)
    or call('EXISTS', key('tiers')) == 0 and 'NotReady' or forbidden('tier')
  return { ruling = ruling, usage = accounts.usage(caller.name, record.tier), operator = record.operator }
end

function decide.HoldCall(step)
  local calls = 'calls:' .. step.tenant
  if not step.goes_on then
    leases.remove(calls, step.call)
  elseif call('ZSCORE', key(calls), step.call) then
    leases.grant(calls, step.call, now + LIMIT.LAPSE)
  end
end

return decide
