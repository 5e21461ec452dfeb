-- Adds up how an origin copes. A worker judges each window of samples, and may throttle the origin.
--
-- Every answer changes the cell `answers:<origin>`, and only a release reads it. That keeps the origin's site
-- small, which every step reads. It has the open `window`, the last `job` that was answered, and the `throttle`
-- while that limits nothing.

local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local holds = require('holds')
local sites = require('sites')

local now, min, max = context.now, math.min, math.max
local answers = {}

local function throttle_of(site, cell)
  return sites.throttle(site) or (cell.throttle_ends or 0) > now and { memory = cell.throttle } or nil
end

-- Returns the window if this sample closes it.
function answers.add_sample(domain, origin, site, sample, took)
  if site.trouble or now - took < (site.cut_at or 0) then
    return nil
  end
  local cell = cells.get('answers:', origin)
  -- A list is cheaper to pack than the same with names.
  local sums = cell.window or { 0, 0, 0, 0, 0, now }
  local count, errors = sums[1] + 1, sums[2] + (sample.error and 1 or 0)
  local recovered, all_took = sums[3] + (sample.recovered and 1 or 0), sums[4] + took
  local span = sums[5] + (now < sums[6] and 0 or min(now - sums[6], SECOND + took))
  cells.keep(cell, max(now, site.robots or 0))
  if errors < LIMIT.WINDOW_ERRORS and (count < LIMIT.WINDOW or span < SECOND) then
    cell.window, sums[1], sums[2], sums[3], sums[4], sums[5], sums[6] =
      sums, count, errors, recovered, all_took, span, now
    return nil
  end
  cell.window = { 0, 0, 0, 0, 0, now }
  local window = { answers = count, errors = errors, recovered = recovered, took = all_took, span = span }
  return { at = now, window = window, budget = budgets.of(domain).rate, throttle = throttle_of(site, cell) }
end

-- A job gives up less readily on a site that has answered it.
function answers.note_for_job(job, domain, origin)
  local cell = cells.get('answers:', origin)
  if cell.job ~= job.id or cell.job_created ~= job.created then
    cell.job, cell.job_created = job.id, job.created
    cells.keep(cell, now)
    redis.call('SADD', context.job_key(job.id, 'answered'), domain, origin)
  end
end

function answers.SetThrottle(step)
  local site, cell, ends = sites.get(step.origin), cells.get('answers:', step.origin), now + LIMIT.MEMORY
  if (site.cut_at or 0) > step.judged or step.judged + LIMIT.IDLE <= now then
    return
  end
  if step.throttle.rate then
    site.ease, site.ease_ends, cell.throttle, cell.throttle_ends = step.throttle, ends, nil, nil
  else
    site.ease, site.ease_ends, cell.throttle, cell.throttle_ends = nil, nil, step.throttle.memory, ends
  end
  if step.cut then
    site.cut_at, cell.window = now, nil
    holds.note(step.domain, step.origin, 'strain', now + LIMIT.RAMP)
  end
  cells.keep(site, ends)
  cells.keep(cell, ends)
end

return answers
