-- Permits that other crawlers borrow.
--
--   loan:<permit>             what its release needs
--   loans:<tenant> <domain>   the leases of a borrower's permits

local accounts = require('accounts')
local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local leases = require('leases')
local permits = require('permits')
local tenants = require('tenants')

local now = context.now
local loans = {}

-- While jobs wait for the domain, a borrower has at most half of its slots.
local function has_its_share(held, domain)
  return 2 * (leases.count(held) + 1) > math.max(2, budgets.of(domain).concurrency)
    and redis.call('EXISTS', context.key('turns:' .. domain)) == 1
end

-- The tenant pays only for a permit that it gets.
function loans.Lend(step)
  local tenant, tier, acquire = step.caller, tenants.tier(step.tier), step.acquire
  local refusal = not tier and 'NotReady' or accounts.refuse_request(tenant, tier, step.guard.address, step.demand.cost)
  if refusal then
    return { ruling = refusal, usage = accounts.usage(tenant, step.tier) }
  end
  local held, flagged = 'loans:' .. tenant .. ' ' .. acquire.charge.domain, false
  local acquired = has_its_share(held, acquire.charge.domain) and 'Busy' or permits.grant(acquire, nil, tenant)
  if acquired.Granted then
    local name = 'loan:' .. acquire.permit
    cells.put(name, { tenant = tenant, charge = acquire.charge, grant = acquired.Granted })
    -- Long after its slot is free, since the borrower may yet report a 429.
    cells.keep(name, now + acquire.timeout + LIMIT.MEMORY)
    leases.grant(held, acquire.permit, now + acquire.timeout)
    flagged = select(2, accounts.pay_for_request(tenant, tier, step.guard.address, 1))
  end
  local ruling = { Admitted = { wait = 0, flagged = flagged } }
  return { ruling = ruling, usage = accounts.usage(tenant, step.tier), acquired = acquired }
end

function loans.ReadLoan(step)
  local loan = cells.get('loan:' .. step.permit)
  if loan.tenant == step.tenant then
    return { charge = loan.charge, grant = loan.grant, now = now }
  end
end

function loans.EndLoan(step)
  local name = 'loan:' .. step.permit
  local loan = cells.get(name)
  if loan.tenant then
    cells.remove(name)
    leases.remove('loans:' .. loan.tenant .. ' ' .. loan.charge.domain, step.permit)
  end
end

return loans
