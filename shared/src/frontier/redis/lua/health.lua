-- What answers say of a site. A domain's gate and an origin's site are both cells with a health:
-- `strikes` in a row, and then `trouble`, `paused_until` and the permit that is out as the `probe`.

local cells = require('cells')
local context = require('context')
local holds = require('holds')
local journal = require('journal')

local now = context.now
local health = {}

function health.paused_until(name, permit)
  local state = cells.get(name)
  return state.probe ~= permit and state.paused_until or 0
end

-- Returns the trouble, if the permit is its probe.
function health.start_probe(name, permit, lease_ends)
  local state = cells.get(name)
  if state.trouble then
    -- The pause goes on for everyone else until the probe has its answer.
    state.probe, state.paused_until = permit, lease_ends
    cells.keep(name, lease_ends + LIMIT.MEMORY)
  end
  return state.trouble
end

-- Returns whether the verdict began a pause.
function health.judge(name, permit, verdict, domain, subject)
  local state, failed = cells.get(name), type(verdict) == 'table' and verdict.Failed
  local was_probe = state.probe == permit
  if state.trouble and not was_probe then
    -- Permitted before the pause, which has already answered it.
    return false
  elseif not was_probe and not failed and (verdict == 'Neutral' or not state.strikes) then
    return false
  end
  state.probe, state.paused_until = nil, nil
  if verdict == 'Healthy' then
    state.strikes, state.trouble = nil, nil
    state.recovered = was_probe and now or state.recovered
  elseif failed then
    state.strikes = (state.strikes or 0) + failed.strikes
    if was_probe or state.strikes >= LIMIT.STRIKES then
      state.trouble, state.paused_until = failed.trouble, now + failed.pause
      holds.note(domain, subject, failed.trouble.cause, state.paused_until)
      journal.add(domain, { Paused = { subject = subject, cause = failed.trouble.cause, ends = state.paused_until } })
    end
  end
  cells.keep(name, state.paused_until and state.paused_until + LIMIT.MEMORY or now)
  return state.paused_until ~= nil
end

return health
