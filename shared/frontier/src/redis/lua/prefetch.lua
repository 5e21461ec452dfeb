-- Reads the tickets and cells that a batch's steps name, in two commands for all of them.

local cells = require('cells')
local issued = require('issued')

local prefetch = {}

function prefetch.for_steps(requests)
  local tickets, names, has_origin = {}, {}, {}
  for _, request in ipairs(requests) do
    local name, step = next(request)
    local charge = step.charge
    tickets[#tickets + 1] = name == 'Acquire' and charge.ticket or step.ticket
    if charge and not has_origin[charge.origin] then
      has_origin[charge.origin] = true
      names[#names + 1], names[#names + 2] = 'gate:' .. charge.domain, 'site:' .. charge.origin
    end
  end
  if tickets[1] then
    issued.fetch(tickets)
  end
  cells.fetch(names)
end

return prefetch
