-- A gate is a token bucket with slots. A request passes its domain's, and any that its pool of domains,
-- its job or its origin has.
--
--   gate:<id>     its state
--   slots:<id>    the leases of its open requests
--   pending:<id>  the leases of its tickets that have no permit yet

local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local leases = require('leases')
local sites = require('sites')

local now = context.now
local min, max, floor = math.min, math.max, math.floor
local gates = {}

function gates.state(gate)
  return cells.get('gate:' .. gate.id)
end

function gates.of_domain(domain)
  local gate = budgets.of(domain)
  gate.id = domain
  local state = gates.state(gate)
  if state.trouble then
    gate.burst, gate.concurrency, gate.probing = 1, 1, true
  elseif state.recovered and now < state.recovered + LIMIT.RAMP then
    local share = 0.25 + 0.75 * (now - state.recovered) / LIMIT.RAMP
    gate.rate, gate.burst, gate.concurrency = gate.rate * share, 1, max(1, floor(gate.concurrency * share))
  end
  return gate
end

function gates.of_job(job, domain)
  local limits = job and job.rules.limits
  if limits and (limits.rate or limits.concurrency) then
    local id = domain .. ' ' .. job.id
    return { id = id, rate = limits.rate, burst = budgets.of(domain).burst, concurrency = limits.concurrency }
  end
end

function gates.of_crawl_delay(pace)
  return pace and { id = pace.host .. ' pace', rate = pace.rate, burst = 1, is_crawl_delay = true }
end

function gates.of_pool(domain)
  local pool = budgets.plan(domain).pool
  local gate = pool and budgets.of(pool)
  if gate then
    gate.id = pool .. ' pool'
  end
  return gate
end

function gates.of_host(domain, origin)
  local hosts = budgets.plan(domain).hosts
  local host = next(hosts) and origin:match('//(.*)'):gsub(':%d+$', ''):gsub('%.+$', '')
  local limits = host and hosts[host]
  local gate = limits and budgets.over(limits, { burst = budgets.of(domain).burst })
  if gate then
    gate.id = host .. ' host'
  end
  return gate
end

-- Adds them to `list`.
function gates.of_origin(list, domain, origin)
  local site = sites.get(origin)
  local throttle = sites.throttle(site)
  list[#list + 1] = gates.of_crawl_delay(site.pace)
  list[#list + 1] = gates.of_host(domain, origin)
  list[#list + 1] = throttle and throttle.rate and { id = origin .. ' ease', rate = throttle.rate, burst = 1 }
  return list
end

function gates.of_request(job, domain, origin)
  local list = { gates.of_domain(domain) }
  list[#list + 1] = gates.of_pool(domain)
  list[#list + 1] = gates.of_job(job, domain)
  return gates.of_origin(list, domain, origin)
end

-- Below zero while a token is reserved for a later moment.
function gates.tokens_at(gate, time)
  local state = gates.state(gate)
  if not state.spent then
    return gate.burst
  end
  return min(gate.burst, state.tokens + (time - state.spent) * gate.rate / SECOND)
end

function gates.time_to_gain(gate, tokens)
  return max(0, math.ceil(tokens * SECOND / gate.rate))
end

function gates.set_tokens(gate, tokens, time)
  local state = gates.state(gate)
  state.tokens, state.spent = tokens, time
  cells.keep('gate:' .. gate.id, min(NEVER, time + gates.time_to_gain(gate, gate.burst - tokens)))
end

-- Requests that ended in this second of the clock, and in the one before.
local function completions(state)
  local age = floor(now / SECOND) - (state.second or 0)
  if age == 0 then
    return state.completed, state.completed_before
  end
  return 0, age == 1 and state.completed or 0
end

function gates.count_completion(gate)
  local state = gates.state(gate)
  local current, before = completions(state)
  state.second, state.completed, state.completed_before = floor(now / SECOND), current + 1, before
  cells.keep('gate:' .. gate.id, now)
end

-- How many more tickets a gate's bucket allows. If none, also when it will.
function gates.room_in_bucket(gate)
  local pending = leases.cached_count('pending:' .. gate.id)
  local tokens = gates.tokens_at(gate, now) + LIMIT.HORIZON * gate.rate / SECOND - pending
  if tokens >= 1 then
    return floor(tokens)
  end
  local wait = max(LIMIT.TICK, gates.time_to_gain(gate, 1 - tokens))
  return 0, now + (pending > 0 and min(wait, LIMIT.PENDING) or wait)
end

-- How many more tickets a gate can take. If none, also when to look again.
function gates.room(gate)
  local room = LIMIT.VISIT
  if gate.concurrency then
    local spare = gate.probing and 0 or max(completions(gates.state(gate)))
    local taken = leases.cached_count('pending:' .. gate.id) + leases.cached_count('slots:' .. gate.id)
    room = min(room, gate.concurrency + spare - taken)
    if room < 1 then
      return 0, now + LIMIT.RECHECK
    end
  end
  if not gate.rate then
    return room
  end
  local in_bucket, later = gates.room_in_bucket(gate)
  return min(room, in_bucket), later
end

return gates
