-- The API's door: keys, and the one step that decides all of a request's limits.
--
--   calls:<tenant>    leases of its requests in flight
--   jobs:<tenant>     its jobs that have not been retired; the score is 1 once one has ended
--   address:<address> the quota of requests with no valid key

function steps.SetTiers(step)
  call('DEL', key('tiers'))
  accounts.tiers = {}
  set_meta('has_api', 1)
  for name, tier in pairs(step.tiers) do call('HSET', key('tiers'), name, pack(tier)) end
end

local function usage_of(tenant, tier_name)
  local tier = read_once('tiers', tier_name)
  local usage = tier and quota.usage(tier.quota, cell('usage:' .. tenant))
  if usage then usage.tier = tier_name end
  return usage
end

function steps.ChangeKey(step)
  local record, change = read_once('keys', step.name), step.change
  if change.Create then
    if record and record.digest then return 'Taken' end
    if not change.Create.is_own_tier and not read_once('tiers', change.Create.tier) then return 'NoSuchTier' end
    record = record or { name = step.name, waiting = 0, dropped = 0 }
    record.created, record.revoked, record.flagged = now, nil, nil
    record.digest, record.tier, record.operator = change.Create.digest, change.Create.tier, change.Create.operator
    call('ZADD', key('key_names'), 0, step.name)
  elseif not record then
    return 'NoSuchKey'
  elseif change == 'Revoke' then
    record.digest, record.revoked = nil, record.revoked or now
  elseif change == 'Unflag' then
    record.flagged, record.dropped = nil, 0
  else
    record.webhook = change.SetWebhook
  end
  save_key(record)
  return 'Done'
end

function steps.ListKeys(step)
  local listed, from = {}, step.after and '(' .. step.after or '-'
  for i, name in ipairs(call('ZRANGEBYLEX', key('key_names'), from, '+', 'LIMIT', 0, LIMIT.CHUNK)) do
    local record = read_once('keys', name)
    listed[i] = {
      name = name, tier = record.tier, operator = record.operator, created = record.created, revoked = record.revoked,
      flagged = record.flagged, has_webhook = record.webhook ~= nil, usage = usage_of(name, record.tier),
      jobs = accounts.unfinished_jobs(name), dropped_events = record.dropped,
    }
  end
  return listed
end

function steps.ListOwnJobs(step)
  return call('ZRANGE', key('jobs:' .. step.tenant), 0, -1)
end

local function limited(by, wait)
  return { Limited = { by = by, wait = wait } }
end

local function turn_away(guard)
  local name = 'address:' .. guard.address
  local wait = quota.wait(guard.rule, cell(name), 1, 0)
  if wait == 0 then quota.spend(guard.rule, name, 1) end
  local usage = quota.usage(guard.rule, cell(name))
  usage.tier = ''
  return { ruling = wait > 0 and limited('address', wait) or 'Unknown', usage = usage }
end

local function beyond_tier(tier, demand)
  local job = demand.job
  if demand.permits and not tier.permits then return { Forbidden = { what = 'permits', most = 0 } } end
  if not job then return end
  local is_allowed = false
  for _, mode in ipairs(tier.modes) do is_allowed = is_allowed or mode == job.mode end
  if not is_allowed then return { Forbidden = { what = 'mode', most = 0 } } end
  local rules = job.create.rules
  if rules.priority > tier.max_priority then return { Forbidden = { what = 'priority', most = tier.max_priority } } end
  if max(job.seeds, rules.max_pages or 0) > tier.max_pages then
    return { Forbidden = { what = 'max_pages', most = tier.max_pages } }
  end
end

-- Of the tenant's quota and its address's, the one that takes longest to have room.
local function beyond_quotas(step, tier, tenant)
  local cost, longest, by = step.demand.cost, 0, nil
  local rules = { quota = tier.quota, address = tier.ip_limit }
  for limit, rule in pairs(cost > 0 and rules or {}) do
    if cost > rule.capacity then return { TooCostly = { most = rule.capacity } } end
    local name = 'usage:' .. tenant .. (limit == 'address' and ' ' .. step.guard.address or '')
    local wait = quota.wait(rule, cell(name), cost, LIMIT.LINE)
    if wait > longest then longest, by = wait, limit end
  end
  return by and limited(by, longest)
end

local function beyond_calls(step, tier, tenant)
  local calls = 'calls:' .. tenant
  if step.call and live(calls) >= tier.concurrency
      and (tonumber(call('ZSCORE', key(calls), step.call)) or 0) <= now then
    return limited('concurrency', SECOND)
  end
end

local function beyond_jobs(demand, tier, tenant)
  if not demand.job and not demand.reopens then return end
  if accounts.unfinished_jobs(tenant) >= tier.max_jobs then return limited('jobs', LIMIT.JOBS_RECHECK) end
  return memory_is_short() and 'Full' or nil
end

local function start_job(new, tier_name, tier, replay_name)
  local rules = new.create.rules
  rules.max_pages = rules.max_pages or tier.max_pages
  steps.CreateJob(new.create)
  find_job(new.create.job).account = { tier = tier_name, credit = new.seeds, awaited = new.awaited }
  if replay_name then
    cells[replay_name] = { job = new.create.job, request = new.once.request }
    keep(replay_name, now + LIMIT.REPLAYS)
  end
end

local function rule_on(step, tenant, tier_name, tier)
  local demand = step.demand
  local once = demand.job and demand.job.once
  local replay_name = once and 'once:' .. tenant .. ' ' .. once.key
  local first = once and cell(replay_name).job and cell(replay_name)
  local refusal
  if first then
    refusal = first.request ~= once.request and 'OtherRequest' or beyond_calls(step, tier, tenant)
  else
    refusal = beyond_tier(tier, demand) or beyond_quotas(step, tier, tenant) or beyond_calls(step, tier, tenant)
      or beyond_jobs(demand, tier, tenant)
  end
  if refusal then return refusal end
  if step.call then lease('calls:' .. tenant, step.call, now + LIMIT.LAPSE) end
  if first or demand.cost == 0 then
    return { Admitted = { wait = 0, flagged = false, replay = first and first.job } }
  end
  local wait, flagged = charge_tenant(tenant, tier.quota, demand.cost)
  if tier.ip_limit then quota.spend(tier.ip_limit, 'usage:' .. tenant .. ' ' .. step.guard.address, demand.cost) end
  if demand.job then start_job(demand.job, tier_name, tier, replay_name) end
  return { Admitted = { wait = wait, flagged = flagged } }
end

function steps.Decide(step)
  local caller = step.caller
  local record = caller and (caller.proof.Tier and { tier = caller.proof.Tier } or read_once('keys', caller.name))
  if not record or record.digest ~= caller.proof.Digest then return turn_away(step.guard) end
  local tier = read_once('tiers', record.tier)
  local ruling = tier and rule_on(step, caller.name, record.tier, tier)
    or call('EXISTS', key('tiers')) == 0 and 'NotReady' or { Forbidden = { what = 'tier', most = 0 } }
  return { ruling = ruling, usage = usage_of(caller.name, record.tier), operator = record.operator }
end

function steps.HoldCall(step)
  local calls = key('calls:' .. step.tenant)
  if not step.goes_on then
    call('ZREM', calls, step.call)
  elseif call('ZSCORE', calls, step.call) then
    lease('calls:' .. step.tenant, step.call, now + LIMIT.LAPSE)
  end
end

-- The tenant pays only for a permit that it gets.
function steps.Lend(step)
  local caller, tier = step.caller, read_once('tiers', step.tier)
  local refusal = not tier and 'NotReady' or beyond_quotas(step, tier, caller)
  if refusal then return { ruling = refusal, usage = usage_of(caller, step.tier) } end
  local domain, flagged = step.acquire.charge.domain, false
  -- While jobs wait for the domain, a borrower has at most half of its slots.
  local loans = 'loans:' .. caller .. ' ' .. domain
  local has_its_share = 2 * (live(loans) + 1) > max(2, budget_for(domain).concurrency)
    and call('EXISTS', key('turns:' .. domain)) == 1
  local acquired = has_its_share and 'Busy' or grant_permit(step.acquire, nil, caller)
  if acquired.Granted then
    local name = 'loan:' .. step.acquire.permit
    cells[name] = { tenant = caller, charge = step.acquire.charge, grant = acquired.Granted }
    keep(name, now + step.acquire.timeout)
    lease(loans, step.acquire.permit, now + step.acquire.timeout)
    flagged = select(2, charge_tenant(caller, tier.quota, 1))
    if tier.ip_limit then quota.spend(tier.ip_limit, 'usage:' .. caller .. ' ' .. step.guard.address, 1) end
  end
  local ruling = { Admitted = { wait = 0, flagged = flagged } }
  return { ruling = ruling, usage = usage_of(caller, step.tier), acquired = acquired }
end

function steps.ReadLoan(step)
  local loan = cell('loan:' .. step.permit)
  if loan.tenant == step.tenant then return { charge = loan.charge, grant = loan.grant, now = now } end
end

function steps.EndLoan(step)
  local name = 'loan:' .. step.permit
  local loan = cell(name)
  if not loan.tenant then return end
  cells[name], changed_cells[name] = {}, nil
  call('DEL', key(name))
  call('ZREM', key('loans:' .. loan.tenant .. ' ' .. loan.charge.domain), step.permit)
end

-- `hooks:<tenant>` has the leases of its deliveries, which are few, so that a dead endpoint delays nobody else.
function steps.TakeWebhooks(step)
  local taken = {}
  for _, id in ipairs(due(key('webhook_due'), LIMIT.CHUNK)) do
    if #taken == step.count then break end
    local message = unpack_value(call('HGET', key('webhooks'), id))
    if live('hooks:' .. message.tenant) >= LIMIT.WEBHOOKS_AT_ONCE then
      call('ZADD', key('webhook_due'), now + 1, id)
    else
      message.attempts = message.attempts + 1
      call('HSET', key('webhooks'), id, pack(message))
      call('ZADD', key('webhook_due'), now + step.lease, id)
      lease('hooks:' .. message.tenant, id, now + step.lease)
      message.webhook = read_once('keys', message.tenant).webhook
      taken[#taken + 1] = message
    end
  end
  return taken
end

function steps.EndWebhook(step)
  call('ZREM', key('hooks:' .. step.tenant), step.id)
  if step.again_in > 0 then
    call('ZADD', key('webhook_due'), 'XX', now + step.again_in, step.id)
  elseif call('ZREM', key('webhook_due'), step.id) == 1 then
    local record = read_once('keys', step.tenant)
    call('HDEL', key('webhooks'), step.id)
    record.waiting = record.waiting - 1
    save_key(record)
  end
end
