-- A budget that several domains share, which lives in the shard of its own name: a server address's, or in a
-- namespace that is split any. `gate:<id> called` has the domains that it has refused, by when they are to come back.

local cells = require('cells')
local context = require('context')
local gates = require('gates')
local server = require('server')

local call, now = redis.call, context.now
local max = math.max
local pools = {}

local function calls_of(gate)
  return cells.key(gate.state) .. ' called'
end

-- They are spaced by `gap`, so that many domains do not all ask for the next token or slot. A domain keeps its
-- place until it is `grace` late.
local function call_back(gate, step, wait, gap, grace)
  local called, last = calls_of(gate), gate.state.called or 0
  local time = tonumber(call('ZSCORE', called, step.domain))
  if not time or time + grace <= now then
    time = max(now + wait, last > now and last + gap or 0)
    gate.state.called = time
    cells.keep(gate.state, time)
    call('ZREMRANGEBYSCORE', called, '-inf', now - LIMIT.HORIZON)
    call('ZADD', called, time, step.domain)
    call('PEXPIRE', called, context.milliseconds_until(time + LIMIT.IDLE))
  end
  return max(wait, time - now)
end

-- Its state has the last domain that asked as `asker`, and from when that counts as alone. While such a domain
-- does not ask, the others leave its budget over, which is `lent`.
local function gate_of_address(pool, domain)
  local gate = gates.of_address(pool.name, pool.budget)
  local state = gate.state
  if state.asker ~= domain then
    state.asker, state.alone_from = domain, now + (state.asker and LIMIT.ALONE or SECOND)
    cells.keep(gate.state, now)
  end
  local lent = pool.floor and state.lent
  if lent and lent.domain ~= domain and lent.ends > now then
    gate.rate = max(pool.floor.rate, gate.rate - lent.rate)
    gate.concurrency = max(pool.floor.concurrency, gate.concurrency - lent.concurrency)
  end
  return gate
end

-- For ten of the domain's requests, or a second if that is longer.
local function leave_alone(gate, step, at)
  local own = step.pool.floor
  if not own or at < gate.state.alone_from then
    return 0
  end
  local span = math.min(LIMIT.ALONE, max(SECOND, math.floor(10 * SECOND / own.rate)))
  gate.state.lent = { domain = step.domain, ends = now + span, rate = own.rate, concurrency = own.concurrency }
  return span
end

function pools.AcquireShared(step)
  local held_until = server.held_until(step.timeout)
  if held_until > now or not server.has_orders() then
    return { Later = max(held_until - now, LIMIT.RECHECK) }
  end
  local gate = step.pool.budget and gate_of_address(step.pool, step.domain) or gates.of_shared(step.pool.name)
  local wait = max(step.wait, gates.time_to_token(gate))
  local gap = gates.time_to_gain(gate, 1)
  local near = max(step.reach, LIMIT.RESERVE)
  -- While some wait for a token all must, or those that have just had one would take the next too.
  local has_queue = wait > near or (gate.state.queue_ends or 0) > now
  local turn = has_queue and call_back(gate, step, wait, gap, LIMIT.HORIZON) or wait
  if turn > near then
    gate.state.queue_ends = max(gate.state.queue_ends or 0, now + turn)
    cells.keep(gate.state, now + turn)
    return { Later = turn }
  elseif wait > step.reach then
    return { Later = wait }
  elseif not gates.has_free_slot(gate, step.permit) then
    wait = call_back(gate, step, LIMIT.TICK, max(gap, LIMIT.TICK), 0)
    return wait > LIMIT.RECHECK and { Later = wait } or 'Busy'
  elseif has_queue then
    call('ZREM', calls_of(gate), step.domain)
  end
  local at = now + wait
  gates.set_tokens(gate, gates.tokens_at(gate, at) - 1, at)
  gates.take_slot(gate, step.permit, at + step.timeout + LIMIT.LEASE_GRACE)
  return { Granted = { at = at, wait = wait, alone_for = leave_alone(gate, step, at) } }
end

function pools.ReleaseShared(step)
  local gate = step.is_address and gates.of_address(step.pool) or gates.of_shared(step.pool)
  if gates.has_slot(gate, step.permit) and step.unspent and step.unspent == gate.state.spent then
    gates.set_tokens(gate, gate.state.tokens + 1, step.unspent)
  end
  gates.free_slot(gate, step.permit)
end

return pools
