-- A gate is a token bucket with slots. A request passes its domain's, and any that its pool of domains,
-- its job or its origin has.
--
-- Its `state` is the cell `gate:<id>`. That has two sets of leases, each with its expiry: `slots` for its open
-- requests, and `pending` for its tickets that have no permit yet.

local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local sites = require('sites')

local now = context.now
local min, max, floor = math.min, math.max, math.floor
local NONE = {}
local gates, lease_counts = {}, {}

local function gate_of(id, rate, burst, concurrency)
  local cell = 'gate:' .. id
  return { cell = cell, state = cells.get(cell), rate = rate, burst = burst, concurrency = concurrency }
end

function gates.of_domain(domain)
  local budget = budgets.of(domain)
  local gate = gate_of(domain, budget.rate, budget.burst, budget.concurrency)
  local state = gate.state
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
    return gate_of(domain .. ' ' .. job.id, limits.rate, budgets.of(domain).burst, limits.concurrency)
  end
end

function gates.of_crawl_delay(pace)
  local gate = pace and gate_of(pace.host .. ' pace', pace.rate, 1)
  if gate then
    gate.is_crawl_delay = true
  end
  return gate
end

function gates.of_shared(pool)
  local budget = budgets.of(pool)
  return gate_of(pool .. ' pool', budget.rate, budget.burst, budget.concurrency)
end

function gates.of_pool(domain)
  local pool = not context.is_part and budgets.plan(domain).pool
  return pool and gates.of_shared(pool) or nil
end

-- The name of the domain's pool, if that has to be asked in a step of its own.
function gates.pool_elsewhere(domain)
  return context.is_part and budgets.plan(domain).pool or nil
end

function gates.of_host(domain, origin)
  local hosts = budgets.plan(domain).hosts
  local host = next(hosts) and origin:match('//(.*)'):gsub(':%d+$', ''):gsub('%.+$', '')
  local limits = host and hosts[host]
  return limits and gate_of(host .. ' host', limits.rate, limits.burst or budgets.of(domain).burst, limits.concurrency)
end

-- Adds them to `list`.
function gates.of_origin(list, domain, origin)
  local site = sites.get(origin)
  local throttle = sites.throttle(site)
  list[#list + 1] = gates.of_crawl_delay(site.pace)
  list[#list + 1] = gates.of_host(domain, origin)
  list[#list + 1] = throttle and throttle.rate and gate_of(origin .. ' ease', throttle.rate, 1)
  return list
end

function gates.of_request(job, domain, origin)
  local list = { gates.of_domain(domain) }
  list[#list + 1] = gates.of_pool(domain)
  list[#list + 1] = gates.of_job(job, domain)
  return gates.of_origin(list, domain, origin)
end

-- `kind` is 'slots' or 'pending'. Those that have run out are dropped on the way.
function gates.count_leases(gate, kind)
  local set = gate.state[kind] or NONE
  local count = lease_counts[set]
  if not count then
    count = 0
    for holder, expires in pairs(set) do
      if expires > now then
        count = count + 1
      else
        set[holder] = nil
      end
    end
    lease_counts[set] = count
  end
  return count
end

function gates.has_lease(gate, kind, holder)
  return ((gate.state[kind] or NONE)[holder] or 0) > now
end

function gates.grant_lease(gate, kind, holder, expires)
  gate.state[kind] = gate.state[kind] or {}
  local set = gate.state[kind]
  lease_counts[set] = gates.count_leases(gate, kind) + (set[holder] and 0 or 1)
  set[holder] = expires
  cells.keep(gate.cell, expires)
end

function gates.end_lease(gate, kind, holder)
  local set = gate.state[kind] or NONE
  if set[holder] then
    lease_counts[set] = lease_counts[set] and lease_counts[set] - 1
    set[holder] = nil
    gate.state[kind] = next(set) and set or nil
    cells.keep(gate.cell, now)
  end
end

-- Below zero while a token is reserved for a later moment.
function gates.tokens_at(gate, time)
  local state = gate.state
  if not state.spent then
    return gate.burst
  end
  return min(gate.burst, state.tokens + (time - state.spent) * gate.rate / SECOND)
end

function gates.time_to_gain(gate, tokens)
  return max(0, math.ceil(tokens * SECOND / gate.rate))
end

function gates.set_tokens(gate, tokens, time)
  local state = gate.state
  state.tokens, state.spent = tokens, time
  cells.keep(gate.cell, min(NEVER, time + gates.time_to_gain(gate, gate.burst - tokens)))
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
  local state = gate.state
  local current, before = completions(state)
  state.second, state.completed, state.completed_before = floor(now / SECOND), current + 1, before
  cells.keep(gate.cell, now)
end

-- How many more tickets a gate's bucket allows. If none, also when it will.
function gates.room_in_bucket(gate)
  local pending = gates.count_leases(gate, 'pending')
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
    local spare = gate.probing and 0 or max(completions(gate.state))
    local taken = gates.count_leases(gate, 'pending') + gates.count_leases(gate, 'slots')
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
