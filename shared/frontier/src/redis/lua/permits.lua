-- Grants a permit: checks any pause, takes a slot and spends a token at each gate.

local addresses = require('addresses')
local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local gates = require('gates')
local health = require('health')
local holds = require('holds')
local issued = require('issued')
local jobs = require('jobs')
local journal = require('journal')
local packed = require('packed')
local pending = require('pending')
local routes = require('routes')
local server = require('server')
local sites = require('sites')

local now, max, pack = context.now, math.max, cmsgpack.pack
local GRANTED, LATER, BUSY = packed.variant('Granted') .. packed.struct(5), packed.variant('Later'), pack('Busy')
local USUAL, NO_PROBE_OR_ADDRESS = {}, packed.NIL:rep(3)
local permits, shard_held_for = {}, {}

local function time_shard_is_held(timeout)
  local held_for = server.held_until(timeout) - now
  shard_held_for[timeout] = server.has_orders() and held_for or max(held_for, LIMIT.RECHECK)
  return shard_held_for[timeout]
end

-- For how long the whole shard, an operator or a site's trouble forbids a request.
local function time_held(permit, timeout, orders, state, site)
  local held_for = shard_held_for[timeout] or time_shard_is_held(timeout)
  if (orders.paused_until or state.paused_until or site.paused_until) and server.has_orders() then
    return max(held_for, (orders.paused_until or 0) - now,
      health.paused_until(state, permit) - now, health.paused_until(site, permit) - now)
  end
  return held_for
end

-- `ticket` no longer counts against the gates.
local function pass(passed, permit, ticket, at, lease_ends)
  for i = 1, #passed do
    local gate = passed[i]
    if gate.rate then
      gates.set_tokens(gate, gates.tokens_at(gate, at) - 1, at)
    end
    if gate.concurrency then
      gates.take_slot(gate, permit, lease_ends)
    end
    if ticket then
      pending.remove(gate, ticket)
    end
  end
end

-- The domain gets no tickets until shortly before then.
local function come_back(gate, wait)
  if wait > LIMIT.HORIZON then
    gate.state.wanted_until = now + wait - LIMIT.HORIZON
    cells.keep(gate.state, now + wait)
  end
  return LATER .. pack(wait), false, wait
end

-- How long until every gate has a token, and whether one lacks a slot.
local function look_at(passed, permit)
  local wait, is_busy = 0, false
  for i = 1, #passed do
    local for_token = gates.time_to_token(passed[i])
    wait, is_busy = for_token > wait and for_token or wait, is_busy or not gates.has_free_slot(passed[i], permit)
  end
  return wait, is_busy
end

-- Returns the reply, and whether it is a grant. With a refusal that will pass comes how long it lasts.
local function grant(route, permit, ticket, timeout, reach, rare, entry, url, all_addresses)
  local domain, site, passed, shared = route.domain, route.site, route.gates, rare.shared
  local orders, address, of_address = budgets.orders(domain), nil, nil
  if all_addresses then
    address, of_address = addresses.choose(all_addresses)
  end
  local blocked = orders.blocked or of_address and of_address.blocked
  if blocked and server.has_orders() then
    return pack({ Blocked = blocked })
  end
  local own = passed[1]
  local held_for = time_held(permit, timeout, orders, own.state, site)
  if held_for > 0 then
    return LATER .. pack(held_for), false, held_for
  elseif of_address and of_address.paused_until then
    -- Renewed while the domain asks. Its reader takes the end from the address's orders.
    holds.note(domain, address, 'operator', now + 3 * LIMIT.ADDRESS_RECHECK)
    return come_back(own, math.min(of_address.paused_until - now, LIMIT.ADDRESS_RECHECK))
  elseif shared and shared.Later then
    return come_back(own, shared.Later)
  end
  local wait, is_busy = look_at(passed, permit)
  if wait > (shared and shared.Granted.wait + LIMIT.TICK or reach) then
    return LATER .. pack(wait), false, wait
  elseif is_busy then
    return BUSY, false, 0
  end
  local at_address = not shared and address and addresses.pool(address, of_address, domain, own.state)
  local pool = not shared and gates.pool_elsewhere(domain)
  if pool or at_address and context.is_part then
    local pools = { at_address or nil }
    pools[#pools + 1] = pool and { name = pool } or nil
    return pack({ AskShared = { pools = pools, wait = wait } })
  elseif at_address then
    -- Imported here, since most domains have their address to themselves.
    local pools = require('pools')
    shared = pools.AcquireShared({
      pool = at_address, domain = domain, permit = permit, wait = wait, reach = reach, timeout = timeout,
    })
    if shared == 'Busy' then
      return BUSY, false, 0
    elseif shared.Later then
      return come_back(own, shared.Later)
    end
  end
  if shared and shared.Granted.alone_for > 0 then
    own.state.alone_at, own.state.alone_until = address, now + shared.Granted.alone_for
  end
  wait = shared and max(wait, shared.Granted.wait) or wait
  local at = now + wait
  local lease_ends = at + timeout + LIMIT.LEASE_GRACE
  pass(passed, permit, not rare.is_preliminary and ticket, at, lease_ends)
  local starts = pack(at)
  journal.add_grant(entry, route.job, starts, budgets.of(domain), url, address)
  local rest = (own.state.trouble or site.trouble or at_address) and pack(
    health.start_probe(own.state, permit, lease_ends, domain, domain),
    health.start_probe(site, permit, lease_ends, domain, route.origin),
    at_address and address or nil)
  return GRANTED .. starts .. pack(wait) .. (rest or NO_PROBE_OR_ADDRESS), true
end

-- `loans:<tenant> <domain>` has the leases of another crawler's permits. While jobs wait for the domain, it has
-- at most half of the slots.
local function lend(route, permit, ticket, timeout, ...)
  -- Imported here, since few fleets lend.
  local leases = require('leases')
  local domain = route.domain
  local held = 'loans:' .. route.job.rules.tenant .. ' ' .. domain
  if 2 * (leases.count(held) + 1) > max(2, budgets.of(domain).concurrency)
      and redis.call('EXISTS', context.key('turns:', domain)) == 1 then
    return BUSY
  end
  local reply, is_granted = grant(route, permit, ticket, timeout, ...)
  if is_granted then
    leases.grant(held, permit, now + timeout)
  end
  return reply
end

-- `entry` and `url` are packed, for the journal. `rare` has `shared`, `ahead` and `is_preliminary`.
function permits.Acquire(route, permit, ticket, entry, url, all_addresses, timeout, reach, rare)
  route, rare = routes.get(route), rare or USUAL
  local is_own = issued.is_own(ticket)
  if route.job_id == 'external' then
    return lend(route, permit, ticket, timeout, reach, rare, entry, url, all_addresses)
  elseif is_own and not (jobs.is_runnable(route.job) and issued.is_out(ticket)) then
    return pack('Withdrawn')
  end
  local reply, is_granted, refused_for = grant(route, permit, ticket, timeout, reach, rare, entry, url, all_addresses)
  if not is_own then
    sites.hear_from(route.site, ticket, is_granted and timeout or 0)
  end
  if rare.ahead and refused_for then
    local gate = route.gates[1]
    gate.state.wanted_until = now + math.min(refused_for, LIMIT.PENDING) + LIMIT.RESERVE
    cells.keep(gate.state, now)
  end
  return reply
end

return permits
