-- What becomes of a ticket: claimed, renewed, settled, requeued or lapsed.

local function find_ticket(ticket)
  local packed = call('HGET', key('tickets'), ticket)
  return packed and unpack_value(packed) or nil
end

-- Returns the ticket's job, unless that has ended. After a permit, its grant and its release have done
-- all that the gates need.
local function close_ticket(ticket, url, had_permit)
  call('HDEL', key('tickets'), ticket)
  call('ZREM', key('deadlines'), ticket)
  if url.renders then call('SREM', key('rendering'), ticket) end
  local job = find_job(url.job)
  if not had_permit then
    for _, gate in ipairs(gates_for(job, url.domain, url.origin)) do
      end_lease('pending:' .. gate.id, ticket)
    end
    nudge(url.domain, url.job, url.origin, true)
  end
  stirred = true
  return not has_ended(job) and job or nil
end

local function give_back(ticket, url)
  local job = close_ticket(ticket, url)
  if job then
    return_to_line(job, url)
  end
end

function steps.Claim(step)
  local url = find_ticket(step.ticket)
  if not url or (url.claimant and url.claimant ~= step.claimant) then
    return nil
  elseif not is_runnable(find_job(url.job)) then
    give_back(step.ticket, url)
    return nil
  end
  url.claimant = step.claimant
  call('HSET', key('tickets'), step.ticket, pack(url))
  call('ZADD', key('deadlines'), now + LIMIT.LAPSE, step.ticket)
  local site = cell('site:' .. url.origin)
  return {
    job = url.job, domain = url.domain, origin = url.origin, task = url.task,
    epoch = epoch(), robots = knows_robots(site) and site.robots or nil,
    round = find_job(url.job).round, now = now, cached = read_cache(step.cache_key),
  }
end

function steps.Renew(step)
  for _, ticket in ipairs(step.tickets) do
    call('ZADD', key('deadlines'), 'XX', now + LIMIT.LAPSE, ticket)
  end
end

function steps.AddLinks(step)
  local url = find_ticket(step.ticket)
  local job = url and find_job(url.job)
  if has_ended(job) then
    return nil
  end
  -- A list with a large sitemap in it can fill the memory as a crawl can.
  job.grows = true
  return admit(job, step.links)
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

local failures_noted = 0

function steps.Settle(step)
  local url = find_ticket(step.ticket)
  local job = url and url.claimant == step.claimant and close_ticket(step.ticket, url, step.had_permit)
  if not job then
    return nil
  elseif step.epoch and step.epoch ~= epoch() then
    return_to_line(job, url)
    return nil
  elseif step.stored and is_condemned(step.stored[1]) then
    change_cache({ key = step.stored[2], life = 0 })
    return_to_line(job, url)
    return nil
  end
  local accepted, out_of_scope, counts = job.counts.accepted, admit(job, step.links), job.counts
  -- A URL has paid for where it redirects to.
  if step.is_redirect and counts.accepted > accepted then add_credit(job) end
  counts.settled, counts.bytes = counts.settled + 1, counts.bytes + step.bytes
  counts[step.outcome] = (counts[step.outcome] or 0) + 1
  counts.pages = counts.pages + (step.is_page and 1 or 0)
  counts.saved_bytes = counts.saved_bytes + step.saved_bytes
  for _, offer in ipairs(step.offers) do
    note_offer(job, offer)
  end
  if step.cache then
    change_cache(step.cache)
  end
  if step.reason then
    count_problem(job, step)
  end
  if step.outcome == 'failed' and failures_noted < LIMIT.FAILURES_NOTED then
    failures_noted = failures_noted + 1
    local failure = { job = job.id, reason = step.reason, example = step.example, trace_id = step.trace_id }
    journal(url.domain, { Failed = failure })
  end
  count_unsettled(job.id, url.domain, -1)
  if call('RPUSH', job_key(job.id, 'records'), step.line) == LIMIT.RECORDS_IN_A_FILE then
    call('ZADD', key('to_archive'), 0, job.id)
  end
  end_if_done(job)
  return out_of_scope
end

function steps.Requeue(step)
  local url, retry = find_ticket(step.ticket), step.retry
  local job = url and url.claimant == step.claimant and close_ticket(step.ticket, url)
  if job and retry then
    url.task, url.rank = retry.task, retry.rank
    delay_url(job, url, retry.cause, job.out_of_time and now or now + retry.delay)
  elseif job then
    return_to_line(job, url)
  end
end

local function lapse_tickets()
  local lapsed = due(key('deadlines'), LIMIT.CHUNK)
  -- Backwards, so that they stand in line in the order in which they left it.
  for i = #lapsed, 1, -1 do
    local url = find_ticket(lapsed[i])
    url.lost = url.lost + (url.claimant and 1 or 0)
    give_back(lapsed[i], url)
  end
  return #lapsed
end
