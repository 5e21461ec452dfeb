-- A budget that several domains share, in a namespace that is split. It lives in the shard of its own name.
-- `called:<pool>` has the domains that it has refused, by when they are to come back.

local context = require('context')
local gates = require('gates')
local server = require('server')

local call, now = redis.call, context.now
local max = math.max
local pools = {}

-- They are spaced by `gap`, so that many domains do not all ask for the next token or slot.
local function call_back(step, wait, gap)
  local called = context.key('called:' .. step.pool)
  call('ZREMRANGEBYSCORE', called, '-inf', now)
  local time = tonumber(call('ZSCORE', called, step.domain))
  if not time then
    local last = tonumber(call('ZRANGE', called, -1, -1, 'WITHSCORES')[2])
    time = max(now + wait, last and last + gap or 0)
    call('ZADD', called, time, step.domain)
    call('PEXPIRE', called, context.milliseconds_until(time + LIMIT.IDLE))
  end
  return max(wait, time - now)
end

function pools.AcquireShared(step)
  local held_until = server.held_until(step.timeout)
  if held_until > now or not server.has_orders() then
    return { Later = max(held_until - now, LIMIT.RECHECK) }
  end
  local gate = gates.of_shared(step.pool)
  local wait = max(step.wait, gates.time_to_token(gate))
  local gap = gates.time_to_gain(gate, 1)
  if wait > step.reach then
    return { Later = wait > LIMIT.RESERVE and call_back(step, wait, gap) or wait }
  elseif not gates.has_free_slot(gate, step.permit) then
    wait = call_back(step, LIMIT.TICK, max(gap, LIMIT.TICK))
    return wait > LIMIT.RECHECK and { Later = wait } or 'Busy'
  end
  local at = now + wait
  gates.set_tokens(gate, gates.tokens_at(gate, at) - 1, at)
  gates.take_slot(gate, step.permit, at + step.timeout + LIMIT.LEASE_GRACE)
  return { Granted = { at = at, wait = wait } }
end

function pools.ReleaseShared(step)
  local gate = gates.of_shared(step.pool)
  if gates.has_slot(gate, step.permit) and step.unspent and step.unspent == gate.state.spent then
    gates.set_tokens(gate, gate.state.tokens + 1, step.unspent)
  end
  gates.free_slot(gate, step.permit)
end

return pools
