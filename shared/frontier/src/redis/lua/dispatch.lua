-- Turns waiting URLs into tickets.

local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local delays = require('delays')
local gates = require('gates')
local issued = require('issued')
local jobs = require('jobs')
local meta = require('meta')
local packed = require('packed')
local pending = require('pending')
local places = require('places')
local pressure = require('pressure')
local queues = require('queues')
local room = require('room')
local server = require('server')
local sites = require('sites')
local turns = require('turns')
local wake = require('wake')
local window = require('window')

local call, now, key, job_key = redis.call, context.now, context.key, context.job_key
local min, max, format, pack = math.min, math.max, string.format, cmsgpack.pack
local READY, ISSUED = key('ready'), packed.struct(7)
local dispatch = {}

local function has_answered(job, subject)
  return call('SISMEMBER', job_key(job.id, 'answered'), subject) == 1
end

-- How the job's URLs end, if it has given up on a site that is in trouble.
local function given_up(trouble, job, subject)
  if trouble and (job.created <= (trouble.drop_all or -1)
      or (job.created <= (trouble.drop_unanswered or -1) and not has_answered(job, subject))) then
    return trouble.fate
  end
end

-- The head of a queue holds the URLs that have just failed, so a probe comes from its tail. While a
-- job has had no answer every other probe is a retry, for sites that fail each first request.
local function probes_from_tail(trouble, job, subject)
  return trouble ~= nil and (trouble.pauses % 2 == 0 or has_answered(job, subject))
end

-- Saves a ticket for each item, and sends it. Returns the last, and how many of them hold a place.
local function send_tickets(pass, job, domain, queue, plan, items)
  local rank, origin = queue:match('^(%d+) (.+)$')
  local token_due = plan.gates and now + gates.time_to_token(plan.gates[1])
  local in_places, ticket, past, ending, row_start, row_end, issued_start = 0, nil, nil, nil, nil, nil, nil
  for i = 1, #items do
    local task, again, lost = queues.read_item(items[i])
    -- Most items of a queue have the same past, and so share all but their task.
    if past ~= (again and lost or 'none') then
      past = again and lost or 'none'
      ending = plan.ending or (lost >= LIMIT.LOST_CLAIMS and { reason = 'worker_lost', detail = '' } or nil)
      local kind = not ending and plan.kind or nil
      row_start, row_end = issued.around_task(job, domain, origin, token_due, plan.robots, tonumber(rank), kind, lost)
      issued_start = ISSUED .. pack(again, job.rules.renders, ending) .. row_start
    end
    pass.issued, in_places = pass.issued + 1, in_places + (ending and 0 or 1)
    ticket, task = format('%s.%d%s', pass.seed, pass.issued, context.suffix), pack(task)
    issued.save(ticket, row_start .. task .. row_end)
    packed.send(issued_start)
    packed.send(task)
    packed.send(pack(ticket))
  end
  return ticket, in_places
end

-- `plan` has the `count`, and may have `from_tail`, the `gates` that the tickets count at, the `kind` of their places
-- and the site's `robots`, or else the `ending` that their URLs get without a request. Returns the last ticket, and
-- whether the queue has more.
local function issue(pass, job, domain, queue, plan)
  local items, has_more = queues.pop(job, queue, min(plan.count, pass.room), plan.from_tail)
  if not has_more then
    call('ZREM', job_key(job.id, 'lines:', domain), queue)
  end
  local first = pass.issued + 1
  local ticket, in_places = send_tickets(pass, job, domain, queue, plan, items)
  if in_places > 0 then
    pass.free, pass.most = pass.free - in_places, pass.most - in_places
    places.hold(plan.kind, job.id, job.rules.tenant, in_places)
  end
  for i = 1, ticket and plan.gates and #plan.gates or 0 do
    pending.add(plan.gates[i], first, #items)
  end
  pass.room = pass.most > 0 and pass.room - #items or 0
  if job.account and not plan.ending then
    local accounts = require('accounts')
    accounts.pay_for_tickets(job, #items)
  elseif job.account then
    jobs.count_free(job, #items)
    jobs.save(job)
  end
  return ticket, has_more
end

-- Whether the queue's next URLs are in the store. If so they are sent for, and the job sleeps meanwhile.
local function awaits_refill(job, domain, queue)
  if not job.spill or not queues.is_pointer(call('LINDEX', queues.key(job.id, queue), 0)) then
    return false
  end
  call('SADD', job_key(job.id, 'refills'), queue)
  window.call_scheduler(job)
  queues.sleep(job, domain, now + LIMIT.RECHECK)
  return true
end

-- While domains are called, only the job whose turn it is gets places, or one that outranks it at that
-- domain. It leaves half of its room to the next in turn.
local function room_at_workers(pass, job, kind)
  local called, at_workers = pass.called, places.room(pass.free, job, kind)
  if not pass.is_calling then
    return at_workers
  elseif at_workers > 0 and called and (job.id == called.id or job.rules.priority > called.rules.priority) then
    pass.called = nil
    return math.ceil(at_workers / 2)
  end
  return 0
end

-- Serves a job's first queue, or moves it out of the way. Returns true if the domain must wait, and with
-- that until when, unless it waits for a place.
local function serve(pass, job, domain, queue, is_alone)
  local origin = queue:match(' (.+)$')
  local site, refusing = sites.get(domain, origin), cells.get('gate:', domain).trouble
  local blocked = budgets.orders(domain).blocked
  local ending = blocked and { reason = 'blocked', detail = blocked }
    or job.out_of_time and { reason = 'max_time', detail = '' }
    or given_up(refusing, job, domain) or given_up(site.trouble, job, origin)
  if ending and pressure.has_piled_records(job) then
    -- A block would wake a job that slept.
    if blocked then
      return true, now + LIMIT.RECHECK
    end
    queues.sleep(job, domain, now + LIMIT.RECHECK)
  elseif ending and not awaits_refill(job, domain, queue) then
    issue(pass, job, domain, queue, { count = LIMIT.CHUNK, ending = ending })
  end
  if ending then
    return
  end
  local at_domain, domain_ready = room.at_domain(domain)
  if at_domain == 0 then
    return true, domain_ready
  end
  local in_job, job_ready = room.in_job(job, domain)
  if in_job == 0 then
    queues.sleep(job, domain, job_ready)
    return
  end
  local at_origin, origin_ready = room.at_origin(domain, origin, site)
  if at_origin == 0 then
    queues.park(job, domain, queue, origin, origin_ready)
    return
  end
  if awaits_refill(job, domain, queue) then
    return
  end
  local kind = places.kind(job, site)
  local at_workers = room_at_workers(pass, job, kind)
  if at_workers == 0 then
    places.wait(job, kind, domain)
    if not is_alone then
      queues.sleep(job, domain, now + LIMIT.IDLE)
    end
    return is_alone
  end
  local count = min(is_alone and LIMIT.VISIT or 1, at_domain, in_job, at_origin, at_workers, pass.most)
  local ticket, has_more = issue(pass, job, domain, queue, {
    count = count, kind = kind, robots = site.robots,
    from_tail = probes_from_tail(refusing, job, domain) or probes_from_tail(site.trouble, job, origin),
    gates = gates.of_request(job, domain, origin, site),
  })
  if site.trouble or not sites.knows_robots(site) then
    site.scout, site.scout_until = ticket, nil
    cells.keep(site, now + LIMIT.MEMORY)
  end
  if not is_alone then
    turns.pass(job, domain)
  elseif has_more and count == at_domain and pass.room > 0 and not job.spill then
    -- The usual end of a visit, known with no further command.
    at_domain, domain_ready = room.at_domain(domain)
    return at_domain == 0, domain_ready
  end
end

-- Returns when the domain's jobs may next have work, unless it has none or they wait for a place.
local function serve_jobs(pass, domain)
  local in_turn, stop_at = key('turns:', domain), max(0, pass.room - LIMIT.VISIT)
  for _ = 1, 2 * LIMIT.VISIT do
    local next_up = call('ZRANGE', in_turn, '0', '1')
    if not next_up[1] then
      return nil
    elseif pass.room <= stop_at then
      break
    end
    pass.moves = pass.moves + 1
    local job = jobs.find(next_up[1])
    local queue = jobs.is_runnable(job) and call('ZRANGE', job_key(job.id, 'lines:', domain), '0', '0')[1]
    if queue then
      local must_wait, later = serve(pass, job, domain, queue, not next_up[2])
      if must_wait then
        return later
      end
    else
      call('ZREM', in_turn, next_up[1])
    end
  end
  -- Behind the domains that were already due.
  return now + 1
end

local function visit(pass, domain)
  -- A block ends the URLs of parked queues too.
  local blocked = budgets.orders(domain).blocked
  local had_sleepers = call('EXISTS', key('naps:', domain)) == 1
  if had_sleepers then
    pass.moves = pass.moves + queues.wake_sleepers(domain, blocked)
  end
  local later = serve_jobs(pass, domain)
  if had_sleepers or (cells.get('gate:', domain).sleeps_until or 0) >= now then
    local sleeper_wakes, sleeper = context.earliest(key('naps:', domain))
    later = sleeper and min(later or NEVER, blocked and now + 1 or sleeper_wakes) or later
  end
  pass.looks[domain] = later or false
end

-- Writes when to look next at the domains that have been visited.
local function note_looks(pass)
  local later, never = {}, {}
  for domain, time in pairs(pass.looks) do
    if time then
      later[#later + 1], later[#later + 2] = context.digits(time), domain
    else
      never[#never + 1] = domain
    end
  end
  if later[1] then
    call('ZADD', READY, unpack(later))
  end
  if never[1] then
    call('ZREM', READY, unpack(never))
  end
  pass.looks = {}
end

-- Those that wait for a place go first. If they use up their half of the pass, `is_calling` stays set, so
-- that no domain that has just become due passes them.
local function call_waiting_domains(pass)
  while pass.room > 0 and pass.moves < LIMIT.CHUNK / 2 do
    local job, domain = places.call_next(pass.free)
    if not job then
      pass.is_calling = false
      break
    end
    queues.wake_for_turn(job, domain)
    pass.called, pass.moves = job, pass.moves + 1
    visit(pass, domain)
  end
  pass.called = nil
  note_looks(pass)
end

local function visit_due_domains(pass)
  local due = context.due(READY, LIMIT.CHUNK)
  for i = 1, min(#due, pass.room) do
    cells.want('gate:', due[i])
  end
  for _, domain in ipairs(due) do
    if pass.room <= 0 or pass.moves >= LIMIT.CHUNK then
      break
    end
    visit(pass, domain)
  end
  note_looks(pass)
end

function dispatch.Dispatch(step)
  local woke_scheduler = context.wakes.tickets
  wake.write()
  issued.write()
  local capacity = meta.number('capacity') or 0
  local out = call('ZCOUNT', issued.DEADLINES, now + LIMIT.LAPSE - LIMIT.SILENCE, '+inf')
  if server.held_until(step.timeout) > now or capacity <= 0 or not meta.get('budget') or not server.has_orders() then
    return { tickets = {}, rest = LIMIT.RECHECK, usage = step.elsewhere and places.usage(capacity, out) }
  end
  local rejoining = call('HRANDFIELD', key('rejoining'), 1, 'WITHVALUES')
  if rejoining[1] then
    turns.rejoin(rejoining[1], rejoining[2])
  end
  local is_recalling = delays.recall_some()
  delays.end_due()
  local elsewhere = step.elsewhere or { tickets = 0, most = LIMIT.CHUNK }
  places.count_elsewhere(elsewhere.held)
  -- `free` is the workers' places. `most`, `room` and `moves` bound the places, the tickets and the work of this step.
  local issued_before = meta.number('issued') or 0
  local pass = {
    seed = step.seed, issued = issued_before, free = capacity - out - elsewhere.tickets, most = elsewhere.most,
    room = LIMIT.CHUNK, moves = 0, is_calling = true, looks = {},
  }
  local send_start = packed.reserve()
  call_waiting_domains(pass)
  visit_due_domains(pass)
  send_start(packed.struct(3) .. packed.list(pass.issued - issued_before))
  if pass.issued > issued_before then
    meta.set('issued', pass.issued)
  end
  -- The scheduler learns from the reply when to look again.
  context.wakes.tickets = woke_scheduler or nil
  local later = (rejoining[1] or is_recalling or pass.is_calling) and now
    or min((context.earliest(READY)), (context.earliest(key('retries'))))
  local usage = step.elsewhere and places.usage(capacity, capacity - pass.free - elsewhere.tickets)
  local rest = max(0, min(later - now, LIMIT.RECHECK))
  return { packed = pack(rest, usage) }
end

return dispatch
