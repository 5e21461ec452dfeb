-- A gate's tickets that have no permit yet. Each counts until its URL's first permit, or for `LIMIT.PENDING`.
--
-- One visit gives a domain tickets with numbers in a row. So `state.pending` is their count, and then three
-- values for each such run: its first number, a bit for each ticket that still counts, and when it runs out.

local cells = require('cells')
local context = require('context')
local issued = require('issued')

local now, remove = context.now, table.remove
local pending = {}

local function drop_run(state, runs, at)
  if runs[5] then
    remove(runs, at)
    remove(runs, at)
    remove(runs, at)
  else
    state.pending = nil
  end
end

function pending.count(gate)
  local state = gate.state
  local runs = state.pending
  while runs and runs[4] <= now do
    local bits = runs[3]
    while bits > 0 do
      runs[1], bits = runs[1] - bits % 2, (bits - bits % 2) / 2
    end
    drop_run(state, runs, 2)
    runs = state.pending
  end
  return runs and runs[1] or 0
end

-- `count` is at most `LIMIT.VISIT`.
function pending.add(gate, first, count)
  local runs, bits, expires = gate.state.pending, 2 ^ count - 1, now + LIMIT.PENDING
  if runs then
    local length = #runs
    runs[1], runs[length + 1], runs[length + 2], runs[length + 3] = runs[1] + count, first, bits, expires
  else
    gate.state.pending = { count, first, bits, expires }
  end
  cells.keep(gate.state, expires)
end

function pending.remove(gate, ticket)
  local runs = gate.state.pending
  local number = runs and issued.number(ticket)
  for at = 2, number and #runs or 0, 3 do
    local bit, bits = number >= runs[at] and 2 ^ (number - runs[at]), runs[at + 1]
    if bit and bit <= bits and bits % (2 * bit) >= bit then
      runs[1], runs[at + 1] = runs[1] - 1, bits - bit
      if bits == bit then
        drop_run(gate.state, runs, at)
      end
      return cells.keep(gate.state, now)
    end
  end
end

return pending
