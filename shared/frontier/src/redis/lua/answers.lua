-- Adds up how an origin copes. A worker judges each window of samples, and may throttle the origin.
--
-- Every step reads the origin's site, and only a release needs the `sums` of its open window, so they stay packed.
-- The cell `throttle:<origin>` has the throttle's `memory` while the throttle limits nothing.

local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local holds = require('holds')
local sites = require('sites')

local now, min, pack = context.now, math.min, cmsgpack.pack
local NO_SAMPLES = pack(0, 0, 0, 0, 0, now)
local answers = {}

local function throttle_of(origin, site)
  if sites.throttle(site) then
    return site.ease
  end
  local idle = cells.get('throttle:', origin)
  return (idle.ends or 0) > now and { memory = idle.memory } or nil
end

-- Returns the window if this sample closes it.
function answers.add_sample(domain, origin, site, sample, took)
  if site.trouble or now - took < (site.cut_at or 0) then
    return nil
  end
  local count, errors, recovered, all_took, span, last = cmsgpack.unpack(site.sums or NO_SAMPLES)
  count, errors = count + 1, errors + (sample.error and 1 or 0)
  recovered, all_took = recovered + (sample.recovered and 1 or 0), all_took + took
  span = span + (now < last and 0 or min(now - last, SECOND + took))
  cells.keep(site, now)
  if errors < LIMIT.WINDOW_ERRORS and (count < LIMIT.WINDOW or span < SECOND) then
    site.sums = pack(count, errors, recovered, all_took, span, now)
    return nil
  end
  site.sums = NO_SAMPLES
  local window = { answers = count, errors = errors, recovered = recovered, took = all_took, span = span }
  return { at = now, window = window, budget = budgets.of(domain).rate, throttle = throttle_of(origin, site) }
end

-- A job gives up less readily on a site that has answered it. The site remembers the last job that it has
-- `answered` at its own domain's cost.
function answers.note_for_job(route)
  local job, site = route.job, route.site
  local name = job.id .. context.digits(job.created)
  local is_own_cost = route.origins_domain == route.domain
  if site.answered == name and is_own_cost then
    return
  end
  redis.call('SADD', context.job_key(job.id, 'answered'), route.domain, route.origin)
  if is_own_cost then
    site.answered = name
    cells.keep(site, now)
  end
end

function answers.SetThrottle(step)
  local site, ends = sites.get(step.domain, step.origin), now + LIMIT.MEMORY
  if (site.cut_at or 0) > step.judged or step.judged + LIMIT.IDLE <= now then
    return
  end
  if step.throttle.rate then
    site.ease, site.ease_ends = step.throttle, ends
    cells.remove('throttle:', step.origin)
  else
    site.ease, site.ease_ends = nil, nil
    cells.keep(cells.put('throttle:', step.origin, { memory = step.throttle.memory, ends = ends }), ends)
  end
  if step.cut then
    site.cut_at, site.sums = now, nil
    holds.note(step.domain, step.origin, 'strain', now + LIMIT.RAMP)
  end
  cells.keep(site, ends)
end

return answers
