-- A gate is a token bucket with slots. A request passes its domain's, and any that its pool of domains,
-- its server's address, its job or its origin has.
--
-- Its `state` is the cell `gate:<id>`. There `slots` has the expiry of each open request's lease, by its permit.

local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local pending = require('pending')
local sites = require('sites')

local now = context.now
local min, max, floor = math.min, math.max, math.floor
local THIS_SECOND = floor(now / SECOND)
local gates, by_domain, slot_counts = {}, {}, {}

local function gate_of(id, rate, burst, concurrency)
  return { state = cells.get('gate:', id), rate = rate, burst = burst, concurrency = concurrency }
end

-- Gives a domain's gate the limits that its budget and its health now allow.
function gates.refresh(gate, domain)
  local budget, state = budgets.of(domain), gate.state
  gate.rate, gate.burst, gate.concurrency = budget.rate, budget.burst, budget.concurrency
  if state.trouble then
    gate.burst, gate.concurrency = 1, 1
  elseif state.recovered and now < state.recovered + LIMIT.RAMP then
    local share = 0.25 + 0.75 * (now - state.recovered) / LIMIT.RAMP
    gate.rate, gate.burst, gate.concurrency = gate.rate * share, 1, max(1, floor(gate.concurrency * share))
  end
  return gate
end

function gates.of_domain(domain)
  if not by_domain[domain] then
    by_domain[domain] = gate_of(domain)
  end
  return gates.refresh(by_domain[domain], domain)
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

function gates.of_address(address, budget)
  budget = budget or budgets.BOUNDLESS
  return gate_of(address .. ' address', budget.rate, budget.burst, budget.concurrency)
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

-- Even a nil would make the list grow.
local function add(list, gate)
  if gate then
    list[#list + 1] = gate
  end
end

-- Adds them to `list`.
function gates.of_origin(list, domain, origin, site)
  if site.pace or site.ease or budgets.has_plan(domain) then
    local throttle = sites.throttle(site)
    add(list, gates.of_crawl_delay(site.pace))
    add(list, gates.of_host(domain, origin))
    add(list, throttle and throttle.rate and gate_of(origin .. ' ease', throttle.rate, 1))
  end
  return list
end

-- The domain's own comes first.
function gates.of_request(job, domain, origin, site)
  local list = { gates.of_domain(domain) }
  add(list, budgets.has_plan(domain) and gates.of_pool(domain))
  add(list, gates.of_job(job, domain))
  return gates.of_origin(list, domain, origin, site)
end

-- Those whose leases have run out are dropped on the way.
function gates.count_slots(gate)
  local slots = gate.state.slots
  local count = not slots and 0 or slot_counts[slots]
  if not count then
    count = 0
    for permit, expires in next, slots do
      if expires > now then
        count = count + 1
      else
        slots[permit] = nil
      end
    end
    slot_counts[slots] = count
  end
  return count
end

function gates.has_slot(gate, permit)
  local slots = gate.state.slots
  return slots ~= nil and (slots[permit] or 0) > now
end

function gates.has_free_slot(gate, permit)
  return not gate.concurrency or gates.count_slots(gate) < gate.concurrency or gates.has_slot(gate, permit)
end

function gates.take_slot(gate, permit, expires)
  local slots = gate.state.slots
  if slots then
    slot_counts[slots] = gates.count_slots(gate) + (slots[permit] and 0 or 1)
    slots[permit] = expires
  else
    gate.state.slots = { [permit] = expires }
  end
  cells.keep(gate.state, expires)
end

function gates.free_slot(gate, permit)
  local slots = gate.state.slots
  if slots and slots[permit] then
    slots[permit] = nil
    if not next(slots) then
      gate.state.slots = nil
    elseif slot_counts[slots] then
      slot_counts[slots] = slot_counts[slots] - 1
    end
    cells.keep(gate.state, now)
  end
end

-- Below zero while a token is reserved for a later moment.
function gates.tokens_at(gate, time)
  local state = gate.state
  local tokens = state.spent and state.tokens + (time - state.spent) * gate.rate / SECOND
  return tokens and tokens < gate.burst and tokens or gate.burst
end

function gates.time_to_gain(gate, tokens)
  local time = tokens * SECOND / gate.rate
  return time > 0 and time + -time % 1 or 0
end

function gates.time_to_token(gate)
  return gate.rate and gates.time_to_gain(gate, 1 - gates.tokens_at(gate, now)) or 0
end

function gates.set_tokens(gate, tokens, time)
  local state, full_at = gate.state, time + gates.time_to_gain(gate, gate.burst - tokens)
  state.tokens, state.spent = tokens, time
  cells.keep(state, full_at < NEVER and full_at or NEVER)
end

-- Requests that ended in this second of the clock, and in the one before.
local function completions(state)
  local age = THIS_SECOND - (state.second or 0)
  if age == 0 then
    return state.completed, state.completed_before
  end
  return 0, age == 1 and state.completed or 0
end

local function gain_in_horizon(gate)
  return LIMIT.HORIZON * gate.rate / SECOND
end

-- They let more tickets out than the gate has free slots, so a gate whose bucket would not does without them.
function gates.count_completion(gate)
  if gate.rate and gate.burst + gain_in_horizon(gate) + gates.count_slots(gate) <= gate.concurrency then
    return
  end
  local state = gate.state
  local current, before = completions(state)
  state.second, state.completed, state.completed_before = THIS_SECOND, current + 1, before
  cells.keep(state, now)
end

-- How many more tickets a gate's bucket allows. If none, also when it will.
function gates.room_in_bucket(gate)
  local waiting = pending.count(gate)
  local tokens = gates.tokens_at(gate, now) + gain_in_horizon(gate) - waiting
  if tokens >= 1 then
    return tokens - tokens % 1
  end
  local wait = gates.time_to_gain(gate, 1 - tokens)
  local later = now + (waiting > 0 and wait > LIMIT.PENDING and LIMIT.PENDING or wait)
  return 0, later + -later % LIMIT.BEAT
end

-- How many more tickets a gate can take. If none, also when to look again.
function gates.room(gate)
  local room = LIMIT.VISIT
  if gate.concurrency then
    local spare = gate.state.trouble and 0 or max(completions(gate.state))
    room = min(room, gate.concurrency + spare - pending.count(gate) - gates.count_slots(gate))
    if room < 1 then
      return 0, now + LIMIT.RECHECK
    end
  end
  if not gate.rate then
    return room
  end
  local in_bucket, later = gates.room_in_bucket(gate)
  return in_bucket < room and in_bucket or room, later
end

return gates
