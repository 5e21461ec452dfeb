-- Where URLs wait. A line is a list of one job's URLs with the same origin and rank; each item is
-- one character and the task. The character is `0` for a URL that has never had a ticket, and
-- otherwise counts its lost claims from `a`.
--
--   ready                  domains, by when they may have work
--   turns:<domain>         jobs, by priority and then in turn
--   job:<id>:lines:<domain>  "<rank> <origin>", by rank
--   parked:<origin>        "<job> <rank> <origin>": lines that wait for their origin
--   naps:<domain>          origins and jobs, by when they come back
--
-- A line that is not empty is in exactly one of `lines` and `parked`.

-- Scores within one priority. They start again whenever a domain runs out of such jobs.
local BAND = 2 ^ 40
local NONE_LOST = ('a'):byte()

local function line_key(job_id, line)
  return prefix .. 'job:' .. job_id .. ':line:' .. line
end

local function make_ready(domain)
  call('ZADD', key('ready'), 'LT', now, domain)
  stirred = true
end

local function last_turn(job, turns)
  local first = (0 - job.rules.priority) * BAND
  local last = call('ZREVRANGEBYSCORE', turns, first + BAND - 1, first, 'WITHSCORES', 'LIMIT', 0, 1)
  return (tonumber(last[2]) or first) + 1
end

-- Where the API is served, a turn moves a job on by the number of its tenant's jobs at the domain. So
-- each tenant gets the same share, however many jobs it has.
local function stride(job, turns)
  local jobs, count = job.rules.tenant and call('ZRANGEBYSCORE', key('jobs:' .. job.rules.tenant), 0, 0) or {}, 0
  for _, turn in ipairs(jobs[1] and call('ZMSCORE', turns, unpack(jobs)) or {}) do
    count = count + (turn and 1 or 0)
  end
  return max(1, count)
end

local function next_turn(job, turns)
  if not meta.has_api then return last_turn(job, turns) end
  local first = (0 - job.rules.priority) * BAND
  local head = call('ZRANGEBYSCORE', turns, first, first + BAND - 1, 'WITHSCORES', 'LIMIT', 0, 1)
  return (tonumber(head[2]) or first) + stride(job, turns)
end

local function join_turns(job, domain)
  local turns = key('turns:' .. domain)
  if job.out_of_time then
    -- Ahead of any priority: its URLs only have to end.
    call('ZADD', turns, -2000 * BAND, job.id)
  else
    call('ZADD', turns, 'NX', next_turn(job, turns), job.id)
  end
  make_ready(domain)
end

local function open_line(job, domain, line)
  call('ZADD', job_key(job.id, 'lines:' .. domain), line:match('^%d+'), line)
  if is_runnable(job) then
    join_turns(job, domain)
  end
end

local function return_to_line(job, url)
  add_credit(job)
  local line = url.rank .. ' ' .. url.origin
  if call('LPUSH', line_key(job.id, line), string.char(NONE_LOST + url.lost) .. url.task) == 1 then
    open_line(job, url.domain, line)
  end
end

local function nap_job(job, domain, time)
  call('ZREM', key('turns:' .. domain), job.id)
  call('ZADD', key('naps:' .. domain), time, job.id)
end

local function park_line(job, domain, line, origin, time)
  call('ZREM', job_key(job.id, 'lines:' .. domain), line)
  call('RPUSH', key('parked:' .. origin), job.id .. ' ' .. line)
  call('SADD', job_key(job.id, 'parked'), line)
  call('ZADD', key('naps:' .. domain), time, origin)
end

-- Returns how many lines it moved.
local function unpark(domain, origin)
  local parked = call('LPOP', key('parked:' .. origin), LIMIT.VISIT) or {}
  for _, item in ipairs(parked) do
    local id, line = item:match('^(%S+) (.+)$')
    local job = find_job(id)
    if not has_ended(job) then
      call('SREM', job_key(id, 'parked'), line)
      open_line(job, domain, line)
    end
  end
  return #parked
end

local function end_naps(domain)
  local naps, moved = key('naps:' .. domain), 0
  -- A block ends the URLs of parked lines too.
  local ended = orders_for(domain).blocked and call('ZRANGE', naps, 0, LIMIT.VISIT - 1) or due(naps, LIMIT.VISIT)
  for _, sleeper in ipairs(ended) do
    local count = 1
    if sleeper:find('://', 1, true) then
      count = unpark(domain, sleeper)
    elseif is_runnable(find_job(sleeper)) then
      join_turns(find_job(sleeper), domain)
    end
    moved = moved + count
    if count < LIMIT.VISIT then
      call('ZREM', naps, sleeper)
    end
    if moved >= LIMIT.VISIT then
      break
    end
  end
  return moved
end

-- Something that the domain, the job or the origin waited for may have happened. After a request or a
-- ticket has ended, a visit is still in vain until the domain's bucket has room.
-- Once in a batch is enough, until a dispatch has looked.
local nudged = {}
local function nudge(domain, job_id, origin, has_ended_one)
  local name, later = domain .. (job_id or '') .. origin, nil
  if nudged[name] then return end
  local woken = call('ZADD', key('naps:' .. domain), 'XX', 'LT', 'CH', now, job_id or origin, now, origin)
  local gate = has_ended_one and woken == 0 and not cell('site:' .. origin).trouble and domain_gate(domain)
  if gate and not gate.probing then
    later = select(2, room_in_bucket(gate, live_at_gate('pending:' .. domain)))
  end
  call('ZADD', key('ready'), 'XX', 'LT', later or now, domain)
  nudged[name], stirred = not later, true
end

local function note_hold(domain, subject, cause, ends)
  call('ZADD', key('holds'), ends, domain .. ' ' .. subject .. ' ' .. cause)
end

-- Unsettled URLs, by job and domain. Changes are summed up until something reads them.
local unsettled_changes = {}

local function count_unsettled(job_id, domain, change)
  local changes = unsettled_changes[job_id] or {}
  unsettled_changes[job_id] = changes
  changes[domain] = (changes[domain] or 0) + change
end

local function write_unsettled()
  local backlog = key('backlog')
  for job_id, changes in pairs(unsettled_changes) do
    local domains = job_key(job_id, 'domains')
    for domain, change in pairs(changes) do
      if change ~= 0 then
        if call('HINCRBY', domains, domain, change) <= 0 then
          call('HDEL', domains, domain)
        end
        if tonumber(call('ZINCRBY', backlog, change, domain)) <= 0 then
          call('ZREM', backlog, domain)
        end
      end
    end
  end
  unsettled_changes = {}
end

-- Puts a job back in turn at its domains, a chunk at a time. `rejoining` holds the cursors.
local function rejoin(job_id, cursor)
  write_unsettled()
  local job = find_job(job_id)
  local scan = is_runnable(job) and call('HSCAN', job_key(job_id, 'domains'), cursor, 'COUNT', LIMIT.CHUNK)
  for i = 1, scan and #scan[2] or 0, 2 do
    join_turns(job, scan[2][i])
    if job.out_of_time then
      call('ZUNIONSTORE', key('naps:' .. scan[2][i]), 1, key('naps:' .. scan[2][i]), 'WEIGHTS', 0)
    end
  end
  if scan and scan[1] ~= '0' then
    call('HSET', key('rejoining'), job_id, scan[1])
  else
    call('HDEL', key('rejoining'), job_id)
  end
end
