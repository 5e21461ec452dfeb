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
local server = require('server')
local sites = require('sites')

local now, max, pack = context.now, math.max, cmsgpack.pack
local GRANTED, LATER, BUSY = packed.variant('Granted') .. packed.struct(5), packed.variant('Later'), pack('Busy')
local USUAL = {}
local permits = {}

-- For how long the whole shard, an operator or a site's trouble forbids a request.
local function time_held(permit, timeout, orders, state, site)
  local held_until = server.held_until(timeout)
  if not server.has_orders() then
    return max(held_until - now, LIMIT.RECHECK)
  elseif orders.paused_until or state.paused_until or site.paused_until then
    held_until = max(held_until, orders.paused_until or 0,
      health.paused_until(state, permit), health.paused_until(site, permit))
  end
  return held_until - now
end

local function pass(passed, permit, ticket, at, lease_ends)
  for i = 1, #passed do
    local gate = passed[i]
    if gate.rate then
      gates.set_tokens(gate, gates.tokens_at(gate, at) - 1, at)
    end
    if gate.concurrency then
      gates.take_slot(gate, permit, lease_ends)
    end
    pending.remove(gate, ticket)
  end
end

-- The domain gets no tickets until shortly before then.
local function come_back(gate, wait)
  if wait > LIMIT.HORIZON then
    gate.state.wanted_until = now + wait - LIMIT.HORIZON
    cells.keep(gate.cell, now + wait)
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
local function grant(permit, job, ticket, domain, origin, timeout, reach, shared, url, all_addresses)
  local orders, site, address, of_address = budgets.orders(domain), sites.get(origin), nil, nil
  if all_addresses then
    address, of_address = addresses.choose(all_addresses)
  end
  local blocked = orders.blocked or of_address and of_address.blocked
  if blocked and server.has_orders() then
    return pack({ Blocked = blocked })
  end
  local passed = gates.of_request(job, domain, origin, site)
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
  pass(passed, permit, ticket, at, lease_ends)
  journal.add_grant(domain, permit, job, at, budgets.of(domain), url, address)
  return GRANTED .. pack(at, wait,
    own.state.trouble and health.start_probe(own.cell, permit, lease_ends, domain, domain),
    site.trouble and health.start_probe('site:' .. origin, permit, lease_ends, domain, origin),
    at_address and address or nil), true
end

-- `loans:<tenant> <domain>` has the leases of another crawler's permits. While jobs wait for the domain, it has
-- at most half of the slots.
local function lend(permit, job, ticket, domain, origin, timeout, ...)
  -- Imported here, since few fleets lend.
  local leases = require('leases')
  local held = 'loans:' .. job.rules.tenant .. ' ' .. domain
  if 2 * (leases.count(held) + 1) > max(2, budgets.of(domain).concurrency)
      and redis.call('EXISTS', context.key('turns:', domain)) == 1 then
    return BUSY
  end
  local reply, is_granted = grant(permit, job, ticket, domain, origin, timeout, ...)
  if is_granted then
    leases.grant(held, permit, now + timeout)
  end
  return reply
end

-- `rare` has `guest`, `shared` and `ahead`.
function permits.Acquire(permit, job_id, ticket, domain, origin, url, all_addresses, timeout, reach, rare)
  rare = rare or USUAL
  local job, is_own = jobs.find(job_id) or jobs.guest(job_id, rare.guest), issued.is_own(ticket)
  if job_id == 'external' then
    return lend(permit, job, ticket, domain, origin, timeout, reach, rare.shared, url, all_addresses)
  elseif is_own and not (jobs.is_runnable(job) and issued.is_out(ticket)) then
    return pack('Withdrawn')
  end
  local reply, is_granted, refused_for =
    grant(permit, job, ticket, domain, origin, timeout, reach, rare.shared, url, all_addresses)
  if not is_own then
    sites.hear_from(origin, ticket, is_granted and timeout or 0)
  end
  if rare.ahead and refused_for then
    local gate = gates.of_domain(domain)
    gate.state.wanted_until = now + math.min(refused_for, LIMIT.PENDING) + LIMIT.RESERVE
    cells.keep(gate.cell, now)
  end
  return reply
end

return permits
