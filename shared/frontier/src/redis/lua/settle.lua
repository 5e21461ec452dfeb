-- A URL's end: its links are admitted, and its record is written.

local backlog = require('backlog')
local cache = require('cache')
local condemned = require('condemned')
local issued = require('issued')
local jobs = require('jobs')
local lifecycle = require('lifecycle')
local packed = require('packed')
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
  -- And here, since a list's pages have no links.
  local admission = require('admission')
  return admission.admit(job, links)
end

function settle.AddLinks(step)
  local pressure = require('pressure')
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

local function count_problem(job, outcome, reason, example, status)
  for _, problem in ipairs(job.problems) do
    if problem.reason == reason and problem.status == status then
      problem.count = problem.count + 1
      return
    end
  end
  table.insert(job.problems, { outcome = outcome, reason = reason, status = status, count = 1, example = example })
end

local function note_offer(job, offer)
  for _, noted in ipairs(job.offers) do
    if noted.kind == offer.kind and noted.domain == offer.domain then
      return
    end
  end
  job.offers[#job.offers + 1] = #job.offers < LIMIT.OFFERS and offer or nil
end

local function count(job, outcome, is_page, bytes, saved_bytes)
  local counts = job.counts
  counts.settled, counts[outcome] = counts.settled + 1, (counts[outcome] or 0) + 1
  counts.pages = counts.pages + (is_page and 1 or 0)
  counts.bytes, counts.saved_bytes = counts.bytes + bytes, counts.saved_bytes + saved_bytes
  jobs.save(job)
end

local function note_remarks(job, domain, outcome, rare)
  for _, offer in ipairs(rare.offers) do
    note_offer(job, offer)
  end
  if rare.reason then
    count_problem(job, outcome, rare.reason, rare.example, rare.refusal)
  end
  if outcome == 'failed' and failures_noted < LIMIT.FAILURES_NOTED then
    failures_noted = failures_noted + 1
    local failure = { job = job.id, reason = rare.reason, example = rare.example, trace_id = rare.trace_id }
    -- Imported here, since few URLs fail.
    local journal = require('journal')
    journal.add(domain, { Failed = failure })
  end
end

-- For URLs in the store, of a job that is out of time.
function settle.skip(job, skipped)
  for _, line in ipairs(skipped.lines) do
    count(job, 'skipped', false, 0, 0)
    count_problem(job, 'skipped', 'max_time', skipped.example)
    records.add(job, line)
  end
  lifecycle.finish_if_done(job)
end

-- `rare` has `epoch`, `reason`, `refusal`, `example`, `trace_id` and `offers`.
function settle.Settle(ticket, claimant, had_permit, line, outcome, is_page, bytes, saved_bytes, links, cached, stored,
    rare)
  local url, holder = issued.find(ticket)
  local job = url and holder == claimant and tickets.close(ticket, url, had_permit)
  if not job then
    return packed.NIL
  elseif rare and rare.epoch and rare.epoch ~= server.epoch() then
    queues.put_back(job, url)
    return packed.NIL
  elseif stored and condemned.has(stored[1]) then
    cache.CacheChange({ key = stored[2], life = 0 })
    queues.put_back(job, url)
    return packed.NIL
  end
  local out_of_scope = links and take_links(job, links)
  count(job, outcome, is_page, bytes, saved_bytes)
  if rare then
    note_remarks(job, url.domain, outcome, rare)
  end
  if cached then
    cache.CacheChange(cached)
  end
  backlog.change(job.id, url.domain, -1)
  records.add(job, line)
  lifecycle.finish_if_done(job)
  return out_of_scope and out_of_scope[1] and cmsgpack.pack(out_of_scope) or packed.NO_ITEMS
end

return settle
