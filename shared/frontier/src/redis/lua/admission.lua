-- Which of the URLs that are offered to a job it takes.
--
-- Candidates come as columns: their marks, their items for a queue, and the number of each one's kind. The
-- fourth column has those kinds, each {domain, queue, rank, is_uncounted, changed, needs}.

local context = require('context')
local jobs = require('jobs')
local marks = require('marks')
local meta = require('meta')
local pressure = require('pressure')
local queues = require('queues')
local window = require('window')

local call, job_key = redis.call, context.job_key
local NONE = {}
local admission = {}

local function is_in_scope(job_id, needs, known)
  for _, anchor in ipairs(needs) do
    if known[anchor] == nil then
      known[anchor] = call('SISMEMBER', job_key(job_id, 'anchors'), anchor) == 1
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

local function limit_reached(job, domain, are_seeds)
  local rules, pages = job.rules, job.counts.accepted - job.counts.uncounted
  if job.is_spent and pages >= job.allowed or not context.is_part and pages >= (rules.max_pages or NEVER) then
    return 'max_pages'
  elseif rules.max_pages_per_domain
      and (tonumber(call('HGET', job_key(job.id, 'taken'), domain)) or 0) >= rules.max_pages_per_domain then
    return 'max_pages_per_domain'
  elseif not are_seeds and pressure.drops_links(job) then
    return 'redis_full'
  end
end

local function count_page(job, domain)
  if domain and job.rules.max_pages_per_domain then
    call('HINCRBY', job_key(job.id, 'taken'), domain, 1)
  end
end

local function accept(job, kind, was_known)
  local counts = job.counts
  counts.accepted = counts.accepted + 1
  if was_known then counts.left_alone = counts.left_alone - 1 end
  if kind[3] > counts.deepest then counts.deepest = kind[3] end
  if kind[4] then counts.uncounted = counts.uncounted + 1 end
  return true
end

-- A part's links wait in `job:<id>:held` until the head has allowed them. `job:<id>:held_marks` has their marks.
local function hold(job, mark, item, kind)
  call('SADD', job_key(job.id, 'held_marks'), mark)
  job.held = call('RPUSH', job_key(job.id, 'held'), cmsgpack.pack({ mark, item, kind }))
  local chores = require('chores')
  chores.note('Shards', job)
end

-- For a URL that the job has not seen.
local function take(job, mark, item, kind, are_seeds)
  local known = known_since(job, mark)
  if known and known >= kind[5] then
    return false
  elseif job.out_of_time and not are_seeds then
    call('HSETNX', job_key(job.id, 'left'), mark, (queues.read_item(item)))
    return false
  elseif kind[4] then
    return accept(job, kind, known)
  elseif job.held and call('SISMEMBER', job_key(job.id, 'held_marks'), mark) == 1 then
    return false
  end
  local limit = limit_reached(job, kind[1], are_seeds)
  if limit then
    job.stopped_by = job.stopped_by or limit
    return false
  end
  count_page(job, kind[1])
  local pages = job.counts.accepted - job.counts.uncounted
  if job.allowed and are_seeds then
    job.allowed = math.max(job.allowed, pages + 1)
  elseif job.allowed and (job.held or pages >= job.allowed) then
    hold(job, mark, item, kind)
    return false
  end
  return accept(job, kind, known)
end

-- Queues the new candidates that `is_taken` says yes to.
local function enqueue(job, candidates, is_taken)
  local list, items, kind_of, kinds = unpack(candidates)
  local fits, overflow, by_queue, in_order = nil, {}, {}, {}
  marks.add_new(job, list, function(i)
    local kind = kinds[kind_of[i]]
    if not is_taken(i, kind) then
      return false
    elseif fits == nil then
      window.note_task(job, items[i])
      fits = window.takes_more(job)
    end
    local added = not fits and overflow or by_queue[kind[2]]
    if added then
      added[#added + 1] = items[i]
    else
      by_queue[kind[2]], in_order[#in_order + 1] = { items[i] }, kind
    end
    return true
  end)
  for _, kind in ipairs(in_order) do
    queues.append(job, kind[1], kind[2], by_queue[kind[2]], #by_queue[kind[2]])
  end
  if overflow[1] then
    window.overflow(job, overflow)
  end
end

local function take_candidates(job, candidates, are_seeds)
  local list, items, kind_of, kinds = unpack(candidates)
  local anchors, is_outside, out_of_scope = {}, {}, {}
  for _, kind in ipairs(kinds) do
    is_outside[kind] = kind[6] and not is_in_scope(job.id, kind[6], anchors) or nil
  end
  for i = 1, next(is_outside) and #list or 0 do
    out_of_scope[#out_of_scope + 1] = is_outside[kinds[kind_of[i]]] and i - 1 or nil
  end
  if #out_of_scope < #list then
    enqueue(job, candidates, function(i, kind)
      return not is_outside[kind] and take(job, list[i], items[i], kind, are_seeds)
    end)
  end
  return out_of_scope
end

local function note_seen(job, urls)
  local list = {}
  for i, url in ipairs(urls) do
    list[i] = url.mark
    if url.target then
      call('HSET', job_key(job.id, 'redirects'), url.mark, url.target)
    end
  end
  marks.add_new(job, list, function(i)
    count_page(job, urls[i].domain)
    return true
  end)
end

-- Returns the positions of the candidates that are out of scope.
function admission.admit(job, offered, are_seeds)
  if offered.anchors and call('SADD', job_key(job.id, 'anchors'), unpack(offered.anchors)) > 0 then
    meta.set('widenings', (meta.number('widenings') or 0) + 1)
  end
  for _, url in ipairs(offered.known or NONE) do
    job.counts.left_alone = job.counts.left_alone + call('HSET', job_key(job.id, 'known'), url[1], url[2])
  end
  if offered.seen then
    note_seen(job, offered.seen)
  end
  jobs.save(job)
  local accepted = job.counts.accepted
  local out_of_scope = offered.candidates and take_candidates(job, offered.candidates, are_seeds) or NONE
  -- A URL has paid for where it redirects to.
  if offered.is_redirect and job.counts.accepted > accepted then
    jobs.add_credit(job)
    jobs.count_free(job, 1)
  end
  return out_of_scope
end

-- Takes some of the held links that are now allowed, or drops those that never will be.
function admission.release_held(job)
  local held, held_marks = job_key(job.id, 'held'), job_key(job.id, 'held_marks')
  local room = job.out_of_time and 0 or job.allowed - job.counts.accepted + job.counts.uncounted
  if room > 0 then
    local list, items, kind_of, kinds = {}, {}, {}, {}
    for i, packed in ipairs(call('LPOP', held, math.min(room, 2 * LIMIT.CHUNK))) do
      kind_of[i], list[i], items[i], kinds[i] = i, unpack(cmsgpack.unpack(packed))
    end
    call('SREM', held_marks, unpack(list))
    job.held = job.held > #list and job.held - #list or nil
    enqueue(job, { list, items, kind_of, kinds }, function(i, kind)
      return accept(job, kind, known_since(job, list[i]))
    end)
  elseif job.is_spent then
    call('UNLINK', held, held_marks)
    job.held, job.stopped_by = nil, job.stopped_by or 'max_pages'
  elseif job.out_of_time then
    -- The links stay, as leftovers.
    call('UNLINK', held_marks)
    job.held = nil
  end
end

function admission.HasAnchor(step)
  return call('SISMEMBER', job_key(step.job, 'anchors'), step.anchor) == 1
end

function admission.HasSeen(step)
  local job = jobs.find(step.job)
  return job ~= nil and marks.look_up(job, { step.mark })[1] == 1
end

function admission.Sift(step)
  local job, anchors, sifted = jobs.find(step.job), {}, {}
  -- A part that has yet to be opened knows nothing.
  local is_open = not jobs.has_ended(job)
  local list, _, kind_of, kinds = unpack((is_open or context.is_part) and step.candidates or { NONE })
  local seen = is_open and list[1] and marks.look_up(job, list) or NONE
  for i, mark in ipairs(list) do
    local needs = kinds[kind_of[i]][6]
    sifted[i] = {
      is_in_scope = not needs or is_in_scope(step.job, needs, anchors),
      is_seen = seen[i] == 1,
      known_since = is_open and known_since(job, mark) or nil,
    }
  end
  return sifted
end

function admission.NoteRedirect(step)
  if jobs.has_ended(jobs.find(step.job)) then
    return nil
  end
  local redirects, at = job_key(step.job, 'redirects'), step.to
  if step.is_new then
    call('HSET', redirects, step.from, step.to)
  end
  for _ = 1, LIMIT.HOPS do
    local after = at ~= step.from and call('HGET', redirects, at)
    if not after then
      break
    end
    at = after
  end
  return at
end

return admission
