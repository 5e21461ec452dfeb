-- How many more tickets a domain, a job or an origin can take. With 0 comes when to look again.

local budgets = require('budgets')
local context = require('context')
local gates = require('gates')
local holds = require('holds')
local pending = require('pending')
local pressure = require('pressure')
local sites = require('sites')

local now = context.now
local min, max = math.min, math.max
local room = {}

function room.at_domain(domain)
  local gate = gates.of_domain(domain)
  local state = gate.state
  local held_until = max(budgets.orders(domain).paused_until or 0, state.paused_until or 0, state.wanted_until or 0)
  if held_until > now then
    return 0, held_until
  end
  local count, later = gates.room(gate)
  local pool = count > 0 and budgets.has_plan(domain) and gates.of_pool(domain)
  if pool then
    local in_pool
    in_pool, later = gates.room(pool)
    -- Each domain may have one ticket that waits for the pool, or a busy one would keep the others out.
    if in_pool == 0 and pending.count(gate) == 0
        and gates.tokens_at(pool, now + LIMIT.HORIZON) >= 1 then
      return 1
    end
    count = min(count, in_pool)
  end
  -- No later than `IDLE`, since a scheduler may start with other settings.
  return count, later and min(later, budgets.next_change(domain), now + LIMIT.IDLE)
end

function room.in_job(job, domain)
  if pressure.delays_tickets(job) then
    return 0, now + LIMIT.RECHECK
  end
  local count, later = LIMIT.VISIT, nil
  if job.account then
    -- Imported here, since only a tenant's job needs it.
    local accounts = require('accounts')
    count, later = accounts.affordable(job)
  end
  local gate = count > 0 and gates.of_job(job, domain)
  if not gate then
    return count, later
  end
  local at_gate, gate_ready = gates.room(gate)
  return min(count, at_gate), gate_ready
end

function room.at_origin(domain, origin, site)
  local held_until = max(site.paused_until or 0, site.rests_until or 0)
  if held_until > now then
    return 0, held_until
  end
  local count = LIMIT.VISIT
  for _, gate in ipairs(gates.of_origin({}, domain, origin, site)) do
    local at_gate, later = gates.room(gate)
    if later then
      if gate.is_crawl_delay and later > now + LIMIT.PENDING + LIMIT.BEAT then
        holds.note(domain, origin, 'crawl_delay', later + LIMIT.HORIZON)
      end
      return 0, later
    end
    count = min(count, at_gate)
  end
  if site.trouble or not sites.knows_robots(site) then
    if sites.has_ticket_out(site) then
      return 0, now + LIMIT.RECHECK
    end
    return 1
  end
  return count
end

return room
