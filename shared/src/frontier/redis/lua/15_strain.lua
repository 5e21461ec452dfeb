-- Adds up how an origin copes. A worker judges each window, and may lower the origin's rate.

-- Returns the window if this sample closes it.
local function add_sample(domain, origin, sample)
  local name = 'site:' .. origin
  local site = cell(name)
  if not sample or site.trouble or now - sample.took < (site.cut_at or 0) then
    return nil
  end
  local window = site.window or { answers = 0, errors = 0, recovered = 0, took = 0, span = 0 }
  window.answers, window.took = window.answers + 1, window.took + sample.took
  window.errors = window.errors + (sample.error and 1 or 0)
  window.recovered = window.recovered + (sample.recovered and 1 or 0)
  window.span = window.span + max(0, min(now - (site.sampled or now), SECOND + sample.took))
  site.window, site.sampled = window, now
  keep(name, now)
  if window.errors >= LIMIT.WINDOW_ERRORS or (window.answers >= LIMIT.WINDOW and window.span >= SECOND) then
    site.window = nil
    return { window = window, budget = budget_for(domain).rate, ease = ease_at(origin) }
  end
end

function steps.SetEase(step)
  local name = 'site:' .. step.origin
  local site = cell(name)
  site.ease, site.ease_ends = step.ease, now + LIMIT.MEMORY
  if step.cut then
    site.cut_at, site.window, site.sampled = now, nil, nil
    note_hold(step.domain, step.origin, 'strain', now + LIMIT.RAMP)
  end
  keep(name, site.ease_ends)
end
