-- Grants a permit: checks any pause, takes a slot and spends a token at each gate.

local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local gates = require('gates')
local health = require('health')
local issued = require('issued')
local jobs = require('jobs')
local journal = require('journal')
local leases = require('leases')
local server = require('server')
local sites = require('sites')

local now = context.now
local max = math.max
local permits = {}

local function has_free_slot(gate, permit)
  return not gate.concurrency or gates.count_leases(gate, 'slots') < gate.concurrency
    or gates.has_lease(gate, 'slots', permit)
end

local function grant(step, job)
  local charge = step.charge
  local orders = budgets.orders(charge.domain)
  if not server.has_orders() then
    return { Later = max(server.held_until(step.timeout) - now, LIMIT.RECHECK) }
  elseif orders.blocked then
    return { Blocked = orders.blocked }
  end
  local domain_cell, site_cell = 'gate:' .. charge.domain, 'site:' .. charge.origin
  local held_until = max(server.held_until(step.timeout), orders.paused_until or 0,
    health.paused_until(domain_cell, step.permit), health.paused_until(site_cell, step.permit))
  if held_until > now then
    return { Later = held_until - now }
  end
  local passed, wait = gates.of_request(job, charge.domain, charge.origin), 0
  for _, gate in ipairs(passed) do
    wait = max(wait, gate.rate and gates.time_to_gain(gate, 1 - gates.tokens_at(gate, now)) or 0)
  end
  local shared = step.shared
  if shared and shared.Later then
    cells.get(domain_cell).wanted_until = now + shared.Later - LIMIT.HORIZON
    cells.keep(domain_cell, now + shared.Later)
    return shared
  elseif wait > (shared and shared.Granted + LIMIT.TICK or step.reach) then
    return { Later = wait }
  end
  for _, gate in ipairs(passed) do
    if not has_free_slot(gate, step.permit) then
      return 'Busy'
    end
  end
  local pool = gates.pool_elsewhere(charge.domain)
  if pool and not shared then
    return { AskShared = { pool = pool, wait = wait } }
  end
  wait = max(wait, shared and shared.Granted or 0)
  local at = now + wait
  local lease_ends = at + step.timeout + LIMIT.LEASE_GRACE
  for _, gate in ipairs(passed) do
    if gate.rate then
      gates.set_tokens(gate, gates.tokens_at(gate, at) - 1, at)
    end
    if gate.concurrency then
      gates.grant_lease(gate, 'slots', step.permit, lease_ends)
    end
    gates.end_lease(gate, 'pending', charge.ticket)
  end
  local budget = budgets.of(charge.domain)
  local granted = { permit = step.permit, job = charge.job, key = job.rules.tenant, starts = at, budget = budget }
  journal.add(charge.domain, { Granted = granted })
  return { Granted = {
    at = at, wait = wait,
    domain_trouble = health.start_probe(domain_cell, step.permit, lease_ends),
    origin_trouble = health.start_probe(site_cell, step.permit, lease_ends),
  } }
end

-- `loans:<tenant> <domain>` has the leases of another crawler's permits. While jobs wait for the domain, it has
-- at most half of the slots.
local function lend(step, job)
  local domain = step.charge.domain
  local held = 'loans:' .. job.rules.tenant .. ' ' .. domain
  if 2 * (leases.count(held) + 1) > max(2, budgets.of(domain).concurrency)
      and redis.call('EXISTS', context.key('turns:' .. domain)) == 1 then
    return 'Busy'
  end
  local acquired = grant(step, job)
  if acquired.Granted then
    leases.grant(held, step.permit, now + step.timeout)
  end
  return acquired
end

function permits.Acquire(step)
  local charge, job = step.charge, jobs.of_charge(step.charge)
  if charge.job == 'external' then
    return lend(step, job)
  elseif issued.is_own(charge.ticket) and not (jobs.is_runnable(job) and issued.is_out(charge.ticket)) then
    return 'Withdrawn'
  end
  local acquired = grant(step, job)
  sites.hear_from(charge.origin, charge.ticket, acquired.Granted and step.timeout or 0)
  if step.ahead and (acquired == 'Busy' or acquired.Later) then
    local name = 'gate:' .. step.charge.domain
    cells.get(name).wanted_until = now + math.min(acquired.Later or 0, LIMIT.PENDING) + LIMIT.RESERVE
    cells.keep(name, now)
  end
  return acquired
end

return permits
