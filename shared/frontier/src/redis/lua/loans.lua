-- Permits that other crawlers borrow. `loan:<permit>` has what its release needs.

local accounts = require('accounts')
local cells = require('cells')
local context = require('context')
local tenants = require('tenants')

local now = context.now
local loans = {}

-- The tenant pays only for a permit that it has got.
function loans.Lend(step)
  local tenant, tier, loan, flagged = step.caller, tenants.tier(step.tier), step.loan, false
  local refusal = not tier and 'NotReady' or accounts.refuse_request(tenant, tier, step.guard.address, 1)
  if loan and not refusal then
    local cell = { tenant = tenant, charge = loan.charge, grant = loan.grant, lent = now }
    cells.put('loan:', loan.permit, cell)
    -- Long after its slot is free, since the borrower may yet report a 429.
    cells.keep(cell, now + loan.timeout + LIMIT.MEMORY)
    flagged = select(2, accounts.pay_for_request(tenant, tier, step.guard.address, 1))
  end
  local ruling = refusal or { Admitted = { wait = 0, flagged = flagged } }
  return { ruling = ruling, usage = accounts.usage(tenant, step.tier) }
end

function loans.ReadLoan(step)
  local loan = cells.get('loan:', step.permit)
  if loan.tenant == step.tenant then
    -- On the clock of the shard that granted it.
    local granted = loan.grant.at - loan.grant.wait
    return { charge = loan.charge, grant = loan.grant, now = granted + now - (loan.lent or granted) }
  end
end

function loans.EndLoan(step)
  cells.remove('loan:', step.permit)
end

return loans
