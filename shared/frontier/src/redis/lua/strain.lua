-- Adds up how an origin copes. A worker judges each window, and may throttle the origin.

local budgets = require('budgets')
local context = require('context')
local holds = require('holds')
local sites = require('sites')

local now = context.now
local strain = {}

-- Returns the window if this sample closes it.
function strain.add_sample(domain, origin, sample)
  local site = sites.get(origin)
  if not sample or site.trouble or now - sample.took < (site.cut_at or 0) then
    return nil
  end
  local window = site.window or { answers = 0, errors = 0, recovered = 0, took = 0, span = 0 }
  window.answers, window.took = window.answers + 1, window.took + sample.took
  window.errors = window.errors + (sample.error and 1 or 0)
  window.recovered = window.recovered + (sample.recovered and 1 or 0)
  window.span = window.span + math.max(0, math.min(now - (site.sampled or now), SECOND + sample.took))
  site.window, site.sampled = window, now
  sites.keep(origin, now)
  if window.errors >= LIMIT.WINDOW_ERRORS or (window.answers >= LIMIT.WINDOW and window.span >= SECOND) then
    site.window = nil
    return { at = now, window = window, budget = budgets.of(domain).rate, throttle = sites.throttle(site) }
  end
end

function strain.SetThrottle(step)
  local site = sites.get(step.origin)
  if (site.cut_at or 0) > step.judged or step.judged + LIMIT.IDLE <= now then
    return
  end
  site.ease, site.ease_ends = step.throttle, now + LIMIT.MEMORY
  if step.cut then
    site.cut_at, site.window, site.sampled = now, nil, nil
    holds.note(step.domain, step.origin, 'strain', now + LIMIT.RAMP)
  end
  sites.keep(step.origin, site.ease_ends)
end

return strain
