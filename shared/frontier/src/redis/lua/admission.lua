-- Which of the URLs that are offered to a job it takes.
--
-- Candidates come as columns: their marks, their items for a queue, and the number of each one's kind. The
-- fourth column has those kinds, each {domain, queue, rank, is_uncounted, changed, needs}.

local backlog = require('backlog')
local context = require('context')
local jobs = require('jobs')
local queues = require('queues')

local call, job_key = redis.call, context.job_key
local NONE = {}
local admission = {}

local function is_in_scope(job, needs, known)
  for _, anchor in ipairs(needs) do
    if known[anchor] == nil then
      known[anchor] = call('SISMEMBER', job_key(job.id, 'anchors'), anchor) == 1
    end
    if known[anchor] then
      return true
    end
  end
  return false
end

-- When an earlier run of an incremental job fetched it.
local function known_since(job, mark)
  return job.rules.incremental and tonumber(call('HGET', job_key(job.id, 'known'), mark)) or nil
end

local function limit_reached(job, domain)
  local rules, counts = job.rules, job.counts
  if rules.max_pages and counts.accepted - counts.uncounted >= rules.max_pages then
    return 'max_pages'
  elseif rules.max_pages_per_domain
      and (tonumber(call('HGET', job_key(job.id, 'taken'), domain)) or 0) >= rules.max_pages_per_domain then
    return 'max_pages_per_domain'
  end
end

local function count_page(job, domain)
  if domain and job.rules.max_pages_per_domain then
    call('HINCRBY', job_key(job.id, 'taken'), domain, 1)
  end
end

-- For a URL that the job has not seen.
local function take(job, mark, kind)
  local counts, known, is_uncounted = job.counts, known_since(job, mark), kind[4]
  if job.out_of_time or (known and known >= kind[5]) then
    return false
  end
  local limit = not is_uncounted and limit_reached(job, kind[1])
  if limit then
    job.stopped_by = job.stopped_by or limit
    return false
  end
  counts.accepted = counts.accepted + 1
  if known then counts.left_alone = counts.left_alone - 1 end
  if kind[3] > counts.deepest then counts.deepest = kind[3] end
  if is_uncounted then counts.uncounted = counts.uncounted + 1 else count_page(job, kind[1]) end
  return true
end

-- Returns the positions of those that are out of scope.
local function take_candidates(job, marks, items, kind_of, kinds)
  local seen = job_key(job.id, 'seen')
  local was_seen, out_of_scope, anchors = call('SMISMEMBER', seen, unpack(marks)), {}, {}
  local is_taken, taken, by_queue, in_order = {}, {}, {}, {}
  for i, mark in ipairs(marks) do
    local kind = kinds[kind_of[i]]
    if kind[6] and not is_in_scope(job, kind[6], anchors) then
      out_of_scope[#out_of_scope + 1] = i - 1
    elseif was_seen[i] == 0 and not is_taken[mark] and take(job, mark, kind) then
      local added = by_queue[kind[2]]
      if added then
        added[#added + 1] = items[i]
      else
        by_queue[kind[2]], in_order[#in_order + 1] = { items[i] }, kind
      end
      is_taken[mark], taken[#taken + 1] = true, mark
    end
  end
  if taken[1] then
    call('SADD', seen, unpack(taken))
  end
  for _, kind in ipairs(in_order) do
    local domain, queue, added = kind[1], kind[2], by_queue[kind[2]]
    backlog.change(job.id, domain, #added)
    if call('RPUSH', queues.key(job.id, queue), unpack(added)) == #added then
      queues.open(job, domain, queue)
    end
  end
  return out_of_scope
end

-- Returns the positions of the candidates that are out of scope.
function admission.admit(job, offered)
  if offered.anchors then
    call('SADD', job_key(job.id, 'anchors'), unpack(offered.anchors))
  end
  for _, url in ipairs(offered.known or NONE) do
    job.counts.left_alone = job.counts.left_alone + call('HSET', job_key(job.id, 'known'), url[1], url[2])
  end
  for _, url in ipairs(offered.seen or NONE) do
    count_page(job, call('SADD', job_key(job.id, 'seen'), url.mark) == 1 and url.domain)
    if url.target then
      call('HSET', job_key(job.id, 'redirects'), url.mark, url.target)
    end
  end
  jobs.save(job)
  return offered.candidates and take_candidates(job, unpack(offered.candidates)) or NONE
end

function admission.HasAnchor(step)
  return call('SISMEMBER', job_key(step.job, 'anchors'), step.anchor) == 1
end

function admission.Sift(step)
  local job, positions, anchors = jobs.find(step.job), {}, {}
  local marks, _, kind_of, kinds = unpack(not jobs.has_ended(job) and step.candidates or { NONE })
  for i, mark in ipairs(marks) do
    local needs = kinds[kind_of[i]][6]
    if (not needs or is_in_scope(job, needs, anchors)) and not known_since(job, mark) then
      positions[#positions + 1] = i - 1
    end
  end
  return positions
end

function admission.NoteRedirect(step)
  if jobs.has_ended(jobs.find(step.job)) then
    return false
  end
  local redirects, at = job_key(step.job, 'redirects'), step.to
  call('HSET', redirects, step.from, step.to)
  for _ = 1, LIMIT.HOPS do
    if not at or at == step.from then
      break
    end
    at = call('HGET', redirects, at)
  end
  return at == step.from
end

return admission
