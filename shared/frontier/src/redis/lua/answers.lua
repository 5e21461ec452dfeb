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

local now = context.now
local answers = {}

local function throttle_of(site, cell)
  return sites.throttle(site) or (cell.throttle_ends or 0) > now and { memory = cell.throttle } or nil
end

-- Returns the window if this sample closes it.
function answers.add_sample(domain, origin, site, sample, took)
  if site.trouble or now - took < (site.cut_at or 0) then
    return nil
  end
  local name = 'answers:' .. origin
  local cell = cells.get(name)
  -- A list is cheaper to pack than the same with names.
  local count, errors, recovered, all_took, span, sampled = unpack(cell.window or { 0, 0, 0, 0, 0, now })
  count, errors, all_took = count + 1, errors + (sample.error and 1 or 0), all_took + took
  recovered = recovered + (sample.recovered and 1 or 0)
  span = span + (now < sampled and 0 or math.min(now - sampled, SECOND + took))
  cells.keep(name, math.max(now, site.robots or 0))
  if errors < LIMIT.WINDOW_ERRORS and (count < LIMIT.WINDOW or span < SECOND) then
    cell.window = { count, errors, recovered, all_took, span, now }
    return nil
  end
  cell.window = { 0, 0, 0, 0, 0, now }
  local window = { answers = count, errors = errors, recovered = recovered, took = all_took, span = span }
  return { at = now, window = window, budget = budgets.of(domain).rate, throttle = throttle_of(site, cell) }
end

-- A job gives up less readily on a site that has answered it.
function answers.note_for_job(job, domain, origin)
  local name = 'answers:' .. origin
  local cell = cells.get(name)
  if cell.job ~= job.id or cell.job_created ~= job.created then
    cell.job, cell.job_created = job.id, job.created
    cells.keep(name, now)
    redis.call('SADD', context.job_key(job.id, 'answered'), domain, origin)
  end
end

function answers.SetThrottle(step)
  local name, ends = 'answers:' .. step.origin, now + LIMIT.MEMORY
  local site, cell = sites.get(step.origin), cells.get(name)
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
  sites.keep(step.origin, ends)
  cells.keep(name, ends)
end

return answers
