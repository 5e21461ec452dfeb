-- A URL's end: its links are admitted, and its record is written.

local admission = require('admission')
local backlog = require('backlog')
local cache = require('cache')
local condemned = require('condemned')
local issued = require('issued')
local jobs = require('jobs')
local journal = require('journal')
local lifecycle = require('lifecycle')
local pressure = require('pressure')
local queues = require('queues')
local records = require('records')
local server = require('server')
local tickets = require('tickets')

local settle, failures_noted = {}, 0

-- Returns the positions of the links that are out of scope.
local function take_links(job, links)
  if links.parcels then
    -- Imported here, since only a part has links for other shards.
    local mail = require('mail')
    mail.post(job, links.parcels)
  end
  return admission.admit(job, links)
end

function settle.AddLinks(step)
  local url = issued.find(step.ticket)
  local job = url and jobs.find(url.job)
  if jobs.has_ended(job) then
    return 'Stale'
  elseif job.out_of_time then
    return 'Closed'
  elseif pressure.delays_links(job) then
    return 'Later'
  end
  return { Taken = take_links(job, step.links) }
end

local function count_problem(job, step)
  for _, problem in ipairs(job.problems) do
    if problem.reason == step.reason then
      problem.count = problem.count + 1
      return
    end
  end
  job.problems[#job.problems + 1] = { outcome = step.outcome, reason = step.reason, count = 1, example = step.example }
end

local function note_offer(job, offer)
  for _, noted in ipairs(job.offers) do
    if noted.kind == offer.kind and noted.domain == offer.domain then
      return
    end
  end
  job.offers[#job.offers + 1] = #job.offers < LIMIT.OFFERS and offer or nil
end

local function count(job, step)
  local counts = job.counts
  counts.settled = counts.settled + 1
  counts[step.outcome] = (counts[step.outcome] or 0) + 1
  counts.pages = counts.pages + (step.is_page and 1 or 0)
  counts.bytes = counts.bytes + step.bytes
  counts.saved_bytes = counts.saved_bytes + step.saved_bytes
  for _, offer in ipairs(step.offers) do
    note_offer(job, offer)
  end
  if step.reason then
    count_problem(job, step)
  end
end

-- For URLs in the store, of a job that is out of time.
function settle.skip(job, skipped)
  local ending = {
    outcome = 'skipped', reason = 'max_time', example = skipped.example, bytes = 0, saved_bytes = 0, offers = {},
  }
  for _, line in ipairs(skipped.lines) do
    count(job, ending)
    records.add(job, line)
  end
  lifecycle.finish_if_done(job)
end

function settle.Settle(step)
  local url = issued.find(step.ticket)
  local job = url and url.claimant == step.claimant and tickets.close(step.ticket, url, step.had_permit)
  if not job then
    return nil
  elseif step.epoch and step.epoch ~= server.epoch() then
    queues.put_back(job, url)
    return nil
  elseif step.stored and condemned.has(step.stored[1]) then
    cache.CacheChange({ key = step.stored[2], life = 0 })
    queues.put_back(job, url)
    return nil
  end
  local out_of_scope = take_links(job, step.links)
  count(job, step)
  if step.cache then
    cache.CacheChange(step.cache)
  end
  if step.outcome == 'failed' and failures_noted < LIMIT.FAILURES_NOTED then
    failures_noted = failures_noted + 1
    local failure = { job = job.id, reason = step.reason, example = step.example, trace_id = step.trace_id }
    journal.add(url.domain, { Failed = failure })
  end
  backlog.change(job.id, url.domain, -1)
  records.add(job, step.line)
  lifecycle.finish_if_done(job)
  return out_of_scope
end

return settle
