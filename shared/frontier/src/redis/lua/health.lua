-- What answers say of a site. A domain's gate and an origin's site are both cells with a health:
-- `strikes` in a row, and then `trouble`, `paused_until` and the permit that is out as the `probe`.

local cells = require('cells')
local context = require('context')
local holds = require('holds')
local journal = require('journal')

local now = context.now
local health = {}

function health.is_in_doubt(state)
  return state.strikes or state.trouble or state.probe
end

function health.paused_until(state, permit)
  return state.probe ~= permit and state.paused_until or 0
end

-- Returns the trouble, if the permit is its probe.
function health.start_probe(state, permit, lease_ends, domain, subject)
  if state.trouble then
    -- The pause goes on for everyone else until the probe has its answer.
    state.probe, state.paused_until = permit, lease_ends
    cells.keep(state, lease_ends + LIMIT.MEMORY)
    holds.note(domain, subject, 'probe', lease_ends)
  end
  return state.trouble
end

local function note_pause(state, domain, subject)
  journal.add(domain, { Paused = { subject = subject, cause = state.trouble.cause, ends = state.paused_until } })
end

-- Returns whether the verdict began a pause.
function health.judge(state, permit, verdict, domain, subject)
  local failed = type(verdict) == 'table' and verdict.Failed
  local was_probe = state.probe == permit
  if state.trouble and not was_probe then
    -- Permitted before the pause, which has already answered it.
    return false
  elseif not was_probe and not failed and (verdict == 'Neutral' or not state.strikes) then
    return false
  end
  if was_probe then
    holds.remove(domain, subject, 'probe')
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
      note_pause(state, domain, subject)
    end
  end
  cells.keep(state, state.paused_until and state.paused_until + LIMIT.MEMORY or now)
  return state.paused_until ~= nil
end

-- For a 429 that `judge` has not seen, or has passed over. It begins a pause, or makes the one in force last
-- for its Retry-After. Returns whether that is news, which the 429s of one moment are not.
function health.obey_refusal(domain, permit, failed, retry_after)
  local state = cells.get('gate:', domain)
  local paused_until = state.trouble and not state.probe and state.paused_until or 0
  local ends = now + (paused_until > now and retry_after or failed.pause)
  if state.trouble and (state.trouble.asked_until or NEVER) < now + retry_after then
    state.trouble.asked_until = now + retry_after
    cells.keep(state, now)
  end
  if ends <= paused_until then
    return false
  end
  if not state.trouble or state.probe == permit then
    state.trouble = failed.trouble
  end
  state.probe, state.paused_until = nil, ends
  cells.keep(state, ends + LIMIT.MEMORY)
  holds.note(domain, domain, state.trouble.cause, ends)
  local is_news = paused_until <= now or ends > paused_until + SECOND
  if is_news then
    note_pause(state, domain, domain)
  end
  return is_news
end

-- Returns whether the pause is now shorter.
function health.shorten_pause(state, domain, subject)
  local ends = state.trouble and not state.probe and math.max(now, state.trouble.asked_until or NEVER)
  if not ends or ends >= (state.paused_until or 0) then
    return false
  end
  state.paused_until = ends
  cells.keep(state, now)
  holds.note(domain, subject, state.trouble.cause, ends)
  note_pause(state, domain, subject)
  return true
end

return health
