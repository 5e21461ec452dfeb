-- Turns waiting URLs into tickets. `tickets` holds each one's URL, and `deadlines` when it lapses.

local function scout_is_out(site)
  return site.scout ~= nil and call('HEXISTS', key('tickets'), site.scout) == 1
end

local function knows_robots(site)
  return site.robots ~= nil and site.robots > now
end

local function has_answered(job, subject)
  return call('SISMEMBER', job_key(job.id, 'answered'), subject) == 1
end

local function given_up(trouble, job, subject)
  if trouble and (job.created <= (trouble.drop_all or -1)
      or (job.created <= (trouble.drop_unanswered or -1) and not has_answered(job, subject))) then
    return trouble.fate
  end
end

-- The head of a line holds the URLs that have just failed, so a probe comes from its tail. While a
-- job has had no answer every other probe is a retry, for sites that fail each first request.
local function probes_from_tail(trouble, job, subject)
  return trouble ~= nil and (trouble.pauses % 2 == 0 or has_answered(job, subject))
end

-- `plan` has the `count`, and may have `from_tail`, the `gates` that it counts at, or a `fate`.
local function issue(round, job, domain, line, plan)
  local rank, origin = line:match('^(%d+) (.+)$')
  local list = line_key(job.id, line)
  local items = call(plan.from_tail and 'RPOP' or 'LPOP', list, min(plan.count, round.room)) or {}
  if call('EXISTS', list) == 0 then
    call('ZREM', job_key(job.id, 'lines:' .. domain), line)
  end
  local ticket
  for _, item in ipairs(items) do
    local again, lost, task = item:byte() >= NONE_LOST, max(0, item:byte() - NONE_LOST), item:sub(2)
    local fate = plan.fate or (lost >= LIMIT.LOST_CLAIMS and { reason = 'worker_lost', detail = '' } or nil)
    ticket = round.seed .. '.' .. (round.issued_before + #round.tickets + 1)
    local url = { job = job.id, domain = domain, origin = origin, rank = tonumber(rank), lost = lost, task = task }
    url.renders = job.rules.renders and not fate or nil
    if url.renders then call('SADD', key('rendering'), ticket) end
    call('HSET', key('tickets'), ticket, pack(url))
    call('ZADD', key('deadlines'), now + LIMIT.LAPSE, ticket)
    for _, gate in ipairs(plan.gates or {}) do
      lease('pending:' .. gate.id, ticket, now + LIMIT.PENDING)
    end
    round.tickets[#round.tickets + 1] = {
      ticket = ticket, job = job.id, domain = domain, task = task, again = again, fate = fate,
      renders = job.rules.renders,
    }
  end
  round.room = round.room - #items
  if not plan.fate then pay_for_tickets(job, #items) end
  return ticket
end

-- The three checks below return room for tickets, or 0 and when to look again.
local function room_at_domain(domain)
  local gate = domain_gate(domain)
  local state = gate_state(gate)
  local held_until = max(orders_for(domain).paused_until or 0, state.paused_until or 0, state.wanted_until or 0)
  if held_until > now then
    return 0, held_until
  end
  local room, later = room_at(gate)
  local pool = room > 0 and pool_gate(domain)
  if pool then
    local in_pool
    in_pool, later = room_at(pool)
    -- Each domain may have one ticket in line for the pool, or a busy one would keep the others out.
    if in_pool == 0 and live_at_gate('pending:' .. domain) == 0 and tokens_at(pool, now + LIMIT.HORIZON) >= 1 then
      return 1
    end
    room = min(room, in_pool)
  end
  return room, later and min(later, budget_changes(domain))
end

local function room_in_job(job, domain)
  if meta.full and (job.rules.follows_links or job.grows) then
    return 0, now + LIMIT.PENDING
  elseif job.counts.settled - job.counts.archived >= LIMIT.UNARCHIVED then
    return 0, now + LIMIT.RECHECK
  end
  local gate, room, later = job_gate(job, domain), affordable(job)
  if room == 0 or not gate then return room, later end
  local at_gate, gate_ready = room_at(gate)
  return min(room, at_gate), gate_ready
end

local function room_at_origin(domain, origin, site)
  local held_until = max(site.paused_until or 0, site.rests_until or 0)
  if held_until > now then
    return 0, held_until
  end
  local room = LIMIT.VISIT
  for _, gate in ipairs(add_origin_gates({}, domain, origin)) do
    local at_gate, later = room_at(gate)
    if later then
      if gate.is_pace and later > now + LIMIT.PENDING then
        note_hold(domain, origin, 'crawl_delay', later + LIMIT.HORIZON)
      end
      return 0, later
    end
    room = min(room, at_gate)
  end
  if site.trouble or not knows_robots(site) then
    if scout_is_out(site) then
      return 0, now + LIMIT.RECHECK
    end
    return 1
  end
  return room
end

-- `rendering` has the tickets that need a browser. When the browsers are full, each domain waits its
-- turn in `browser_line`, or the one that has just freed a place would always take it again. Its jobs
-- wait in `browser_line:<domain>`, by priority and then in turn.
local function free_renders()
  return (tonumber(meta.renders) or 0) - call('SCARD', key('rendering'))
end

local function line_up(line, score, member)
  call('ZADD', line, 'NX', score, member)
  call('PEXPIRE', line, milliseconds_until(now + 2 * LIMIT.IDLE))
end

-- Returns whether it called any.
local function call_from_browser_line(round)
  local free = meta.renders and min(free_renders(), LIMIT.VISIT) or 0
  local called = free > 0 and call('ZPOPMIN', key('browser_line'), free) or {}
  for i = 1, #called, 2 do
    local domain, jobs = called[i], key('browser_line:' .. called[i])
    local job_id = call('ZPOPMIN', jobs)[1]
    if job_id then
      round.called[domain .. ' ' .. job_id] = true
      nudge(domain, job_id, job_id)
    end
    if call('EXISTS', jobs) == 1 then line_up(key('browser_line'), now, domain) end
  end
  return called[1] ~= nil
end

local function room_in_browsers(round, job, domain)
  if not job.rules.renders then return LIMIT.VISIT end
  local line, entry, free = key('browser_line'), domain .. ' ' .. job.id, free_renders()
  local was_called = round.called[entry]
  round.called[entry] = nil
  if free > 0 and was_called then return 1 end
  if free > 0 and call('EXISTS', line) == 0 and not next(round.called) then return free end
  local jobs = key('browser_line:' .. domain)
  line_up(line, now, domain)
  line_up(jobs, last_turn(job, jobs), job.id)
  return 0
end

-- Serves a job's first line, or moves it out of the way. Returns a time if the domain must wait.
local function serve(round, job, domain, line, share)
  local origin = line:match(' (.+)$')
  local site, refusing = cell('site:' .. origin), cell('gate:' .. domain).trouble
  local blocked = orders_for(domain).blocked
  local fate = blocked and { reason = 'blocked', detail = blocked }
    or job.out_of_time and { reason = 'max_time', detail = '' }
    or given_up(refusing, job, domain) or given_up(site.trouble, job, origin)
  if fate then
    issue(round, job, domain, line, { count = LIMIT.VISIT, fate = fate })
    return
  end
  local at_domain, domain_ready = room_at_domain(domain)
  if at_domain == 0 then
    return domain_ready
  end
  local in_job, job_ready = room_in_job(job, domain)
  if in_job == 0 then
    nap_job(job, domain, job_ready)
    return
  end
  local at_origin, origin_ready = room_at_origin(domain, origin, site)
  if at_origin == 0 then
    park_line(job, domain, line, origin, origin_ready)
    return
  end
  local in_browsers = room_in_browsers(round, job, domain)
  if in_browsers == 0 then
    nap_job(job, domain, now + LIMIT.IDLE)
    return
  end
  local ticket = issue(round, job, domain, line, {
    count = min(share, at_domain, in_job, at_origin, in_browsers),
    from_tail = probes_from_tail(refusing, job, domain) or probes_from_tail(site.trouble, job, origin),
    gates = gates_for(job, domain, origin),
  })
  if site.trouble or not knows_robots(site) then
    site.scout = ticket
    keep('site:' .. origin, now + LIMIT.MEMORY)
  end
  if share == 1 then
    local turns = key('turns:' .. domain)
    call('ZADD', turns, next_turn(job, turns), job.id)
  end
end

-- Returns when the domain's jobs may next have work.
local function visit(round, domain)
  local turns, stop_at = key('turns:' .. domain), max(0, round.room - LIMIT.VISIT)
  for _ = 1, 2 * LIMIT.VISIT do
    local next_up = call('ZRANGE', turns, 0, 1)
    if not next_up[1] then
      return NEVER
    elseif round.room <= stop_at then
      break
    end
    round.moves = round.moves + 1
    local job = find_job(next_up[1])
    local line = is_runnable(job) and call('ZRANGE', job_key(job.id, 'lines:' .. domain), 0, 0)[1]
    if line then
      local later = serve(round, job, domain, line, next_up[2] and 1 or LIMIT.VISIT)
      if later then
        return later
      end
    else
      call('ZREM', turns, next_up[1])
    end
  end
  -- Behind the domains that were already due.
  return now + 1
end

local function visit_ready_domains(round)
  local ready = key('ready')
  for _, domain in ipairs(due(ready, LIMIT.CHUNK)) do
    if round.room <= 0 or round.moves >= LIMIT.CHUNK then
      return
    end
    round.moves = round.moves + end_naps(domain)
    local later = visit(round, domain)
    local nap_ends = earliest(key('naps:' .. domain))
    later = min(later, nap_ends < NEVER and orders_for(domain).blocked and now + 1 or nap_ends)
    if later < NEVER or call('EXISTS', key('turns:' .. domain)) == 1 then
      call('ZADD', ready, later, domain)
    else
      call('ZREM', ready, domain)
    end
  end
end

function steps.Dispatch(step)
  local was_stirred = stirred
  nudged = {}
  local held_until = restart_hold(step.timeout)
  local out = call('ZCOUNT', key('deadlines'), now + LIMIT.LAPSE - LIMIT.SILENCE, '+inf')
  local free = (tonumber(meta.capacity) or 0) - out
  if held_until > now or free <= 0 or not meta.budget then
    return { tickets = {}, rest = LIMIT.RECHECK }
  end
  local rejoining = call('HRANDFIELD', key('rejoining'), 1, 'WITHVALUES')
  if rejoining[1] then
    rejoin(rejoining[1], rejoining[2])
  end
  local recalling = recall_retries()
  end_delays()
  local round = {
    seed = step.seed, issued_before = tonumber(meta.issued) or 0,
    tickets = {}, room = min(free, LIMIT.CHUNK), moves = 0,
    called = {},
  }
  local calling = call_from_browser_line(round)
  visit_ready_domains(round)
  if round.tickets[1] then
    set_meta('issued', round.issued_before + #round.tickets)
  end
  stirred, nudged = was_stirred, {}
  local later = (rejoining[1] or recalling or calling) and now
    or min((earliest(key('ready'))), (earliest(key('retries'))))
  return { tickets = round.tickets, rest = max(0, min(later - now, LIMIT.RECHECK)) }
end
