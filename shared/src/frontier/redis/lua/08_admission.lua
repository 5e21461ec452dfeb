-- Which of the URLs that are offered to a job it takes.
--
-- A candidate is {mark, domain, origin, rank, task, is_uncounted, changed, needs}.
local function is_in_scope(anchors, needs, known)
  for _, anchor in ipairs(needs) do
    if known[anchor] == nil then
      known[anchor] = call('SISMEMBER', anchors, anchor) == 1
    end
    if known[anchor] then
      return true
    end
  end
  return false
end

-- When an earlier run of an incremental job fetched it.
local function known_since(job, candidate)
  return job.rules.incremental and tonumber(call('HGET', job_key(job.id, 'known'), candidate[1])) or nil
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

local function take_if_new(job, seen, candidate)
  local counts, known = job.counts, known_since(job, candidate)
  if job.out_of_time or (known and known >= candidate[7]) then
    return false
  end
  local limit = not candidate[6] and limit_reached(job, candidate[2])
  if limit then
    if not job.stopped_by and call('SISMEMBER', seen, candidate[1]) == 0 then
      job.stopped_by = limit
    end
    return false
  end
  if call('SADD', seen, candidate[1]) == 0 then
    return false
  end
  counts.accepted = counts.accepted + 1
  counts.left_alone = counts.left_alone - (known and 1 or 0)
  counts.deepest = max(counts.deepest, candidate[4])
  counts.uncounted = counts.uncounted + (candidate[6] and 1 or 0)
  count_page(job, not candidate[6] and candidate[2])
  return true
end

-- Returns the positions of the candidates that are out of scope.
local function admit(job, admission)
  local anchors, seen = job_key(job.id, 'anchors'), job_key(job.id, 'seen')
  local out_of_scope, known, lines, in_order = {}, {}, {}, {}
  if admission.anchors[1] then
    call('SADD', anchors, unpack(admission.anchors))
  end
  for _, url in ipairs(admission.known) do
    job.counts.left_alone = job.counts.left_alone + call('HSET', job_key(job.id, 'known'), url[1], url[2])
  end
  for _, url in ipairs(admission.seen) do
    count_page(job, call('SADD', seen, url.mark) == 1 and url.domain)
    if url.target then
      call('HSET', job_key(job.id, 'redirects'), url.mark, url.target)
    end
  end
  for i, candidate in ipairs(admission.candidates) do
    if candidate[8] and not is_in_scope(anchors, candidate[8], known) then
      out_of_scope[#out_of_scope + 1] = i - 1
    elseif take_if_new(job, seen, candidate) then
      local name = candidate[4] .. ' ' .. candidate[3]
      local line = lines[name]
      if not line then
        line = { name = name, domain = candidate[2] }
        lines[name], in_order[#in_order + 1] = line, line
      end
      line[#line + 1] = '0' .. candidate[5]
    end
  end
  for _, line in ipairs(in_order) do
    count_unsettled(job.id, line.domain, #line)
    if call('RPUSH', line_key(job.id, line.name), unpack(line)) == #line then
      open_line(job, line.domain, line.name)
    end
  end
  save_job(job)
  return out_of_scope
end

function steps.Sift(step)
  local job, positions, anchors = find_job(step.job), {}, {}
  for i, candidate in ipairs(has_ended(job) and {} or step.candidates) do
    if (not candidate[8] or is_in_scope(job_key(job.id, 'anchors'), candidate[8], anchors))
        and not known_since(job, candidate) then
      positions[#positions + 1] = i - 1
    end
  end
  return positions
end

function steps.NoteRedirect(step)
  if has_ended(find_job(step.job)) then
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
