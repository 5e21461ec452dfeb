-- Steps that only look at domains.

local backlog = require('backlog')
local budgets = require('budgets')
local context = require('context')
local gates = require('gates')
local holds = require('holds')

local call, key = redis.call, context.key
local domains = {}

function domains.ReadDomain(step)
  backlog.write()
  local domain, gate = step.domain, gates.of_domain(step.domain)
  return {
    domain = domain, budget = budgets.of(domain), orders = budgets.orders(domain), pool = budgets.plan(domain).pool,
    waiting = tonumber(call('ZSCORE', key('backlog'), domain)) or 0, open = gates.count_slots(gate),
    refusing = holds.of_trouble(gate.state, domain),
  }
end

function domains.ListDomains(step)
  backlog.write()
  local reports, last = {}, step.from + LIMIT.CHUNK - 1
  local names = step.which == 'Busy' and call('ZREVRANGE', key('backlog'), step.from, last)
    or call('ZRANGE', key('ordered'), step.from, last)
  for i, domain in ipairs(names) do
    reports[i] = domains.ReadDomain({ domain = domain })
  end
  return reports
end

return domains
