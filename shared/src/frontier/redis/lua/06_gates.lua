-- A gate is a token bucket with slots. A request passes its domain's, and any that its pool of domains,
-- its job or its origin has. `slots:<gate>` holds the leases, and `pending:<gate>` the tickets that
-- have no permit yet, each scored by its expiry.

local function live(name)
  return call('ZCOUNT', key(name), now + 1, '+inf')
end

-- For the sets of gates, which only `lease` and `end_lease` change.
local live_counts = {}

local function live_at_gate(name)
  live_counts[name] = live_counts[name] or live(name)
  return live_counts[name]
end

local leased_sets, was_empty = {}, {}

local function lease(name, member, expires)
  local count, is_new = live_counts[name], call('ZADD', key(name), expires, member) == 1
  live_counts[name] = count and is_new and count + 1 or nil
  was_empty[name] = was_empty[name] or count == 0
  leased_sets[name] = max(leased_sets[name] or 0, expires)
end

local function end_lease(name, member)
  if call('ZREM', key(name), member) == 1 then
    live_counts[name] = nil
  end
end

local function expire_leases()
  for name, expires in pairs(leased_sets) do
    local set, life = key(name), milliseconds_until(expires + LIMIT.IDLE)
    -- A lease that has run out only takes room, so now and then is enough.
    if now % 8 == 0 then
      call('ZREMRANGEBYSCORE', set, '-inf', now)
    end
    if was_empty[name] then
      call('PEXPIRE', set, life)
    elseif call('PEXPIRE', set, life, 'GT') == 0 then
      call('PEXPIRE', set, life, 'NX')
    end
  end
end

local function gate_state(gate)
  return cell('gate:' .. gate.id)
end

local function domain_gate(domain)
  local gate = budget_for(domain)
  gate.id = domain
  local state = gate_state(gate)
  if state.trouble then
    gate.burst, gate.concurrency, gate.probing = 1, 1, true
  elseif state.recovered and now < state.recovered + LIMIT.RAMP then
    local share = 0.25 + 0.75 * (now - state.recovered) / LIMIT.RAMP
    gate.rate, gate.burst, gate.concurrency = gate.rate * share, 1, max(1, floor(gate.concurrency * share))
  end
  return gate
end

local function job_gate(job, domain)
  local limits = job and job.rules.limits or NONE
  if limits.rate or limits.concurrency then
    local id = domain .. ' ' .. job.id
    return { id = id, rate = limits.rate, burst = budget_for(domain).burst, concurrency = limits.concurrency }
  end
end

local function pace_gate(pace)
  return pace and { id = pace.host .. ' pace', rate = pace.rate, burst = 1, is_pace = true }
end

local function pool_gate(domain)
  local pool = plan_for(domain).pool
  local gate = pool and budget_for(pool)
  if gate then
    gate.id = pool .. ' pool'
  end
  return gate
end

local function host_gate(domain, origin)
  local hosts = plan_for(domain).hosts
  local host = next(hosts) and origin:match('//(.*)'):gsub(':%d+$', ''):gsub('%.+$', '')
  local limits = host and hosts[host]
  local gate = limits and over(limits, { burst = budget_for(domain).burst })
  if gate then
    gate.id = host .. ' host'
  end
  return gate
end

local function ease_at(origin)
  local site = cell('site:' .. origin)
  return site.ease and site.ease_ends > now and site.ease or nil
end

local function ease_gate(origin)
  local ease = ease_at(origin)
  return ease and ease.rate and { id = origin .. ' ease', rate = ease.rate, burst = 1 }
end

local function add_origin_gates(gates, domain, origin)
  gates[#gates + 1] = pace_gate(cell('site:' .. origin).pace)
  gates[#gates + 1] = host_gate(domain, origin)
  gates[#gates + 1] = ease_gate(origin)
  return gates
end

local function gates_for(job, domain, origin)
  local gates = { domain_gate(domain) }
  gates[#gates + 1] = pool_gate(domain)
  gates[#gates + 1] = job_gate(job, domain)
  return add_origin_gates(gates, domain, origin)
end

-- Below zero while a token is reserved for a later moment.
local function tokens_at(gate, time)
  local state = gate_state(gate)
  if not state.spent then
    return gate.burst
  end
  return min(gate.burst, state.tokens + (time - state.spent) * gate.rate / SECOND)
end

local function time_to_gain(gate, tokens)
  return max(0, ceil(tokens * SECOND / gate.rate))
end

local function set_tokens(gate, tokens, time)
  local state = gate_state(gate)
  state.tokens, state.spent = tokens, time
  keep('gate:' .. gate.id, min(NEVER, time + time_to_gain(gate, gate.burst - tokens)))
end

-- Requests that ended in this second of the clock, and in the one before.
local function completions(state)
  local age = floor(now / SECOND) - (state.second or 0)
  if age == 0 then
    return state.completed, state.completed_before
  end
  return 0, age == 1 and state.completed or 0
end

local function count_completion(gate)
  local state = gate_state(gate)
  local current, before = completions(state)
  state.second, state.completed, state.completed_before = floor(now / SECOND), current + 1, before
  keep('gate:' .. gate.id, now)
end

-- How many more tickets a gate's bucket allows. If none, also when it will.
local function room_in_bucket(gate, pending)
  local tokens = tokens_at(gate, now) + LIMIT.HORIZON * gate.rate / SECOND - pending
  if tokens >= 1 then
    return floor(tokens)
  end
  local wait = max(LIMIT.TICK, time_to_gain(gate, 1 - tokens))
  return 0, now + (pending > 0 and min(wait, LIMIT.PENDING) or wait)
end

-- How many more tickets a gate can take. If none, also when to look again.
local function room_at(gate)
  local pending, room = live_at_gate('pending:' .. gate.id), LIMIT.VISIT
  if gate.concurrency then
    local spare = gate.probing and 0 or max(completions(gate_state(gate)))
    room = min(room, gate.concurrency + spare - pending - live_at_gate('slots:' .. gate.id))
    if room < 1 then
      return 0, now + LIMIT.RECHECK
    end
  end
  if not gate.rate then
    return room
  end
  local in_bucket, later = room_in_bucket(gate, pending)
  return min(room, in_bucket), later
end
