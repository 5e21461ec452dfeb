-- Turns waiting URLs into tickets. `tickets` holds each one's URL, and `deadlines` when it lapses.

local browsers = require('browsers')
local budgets = require('budgets')
local cells = require('cells')
local context = require('context')
local delays = require('delays')
local gates = require('gates')
local jobs = require('jobs')
local leases = require('leases')
local meta = require('meta')
local queues = require('queues')
local room = require('room')
local server = require('server')
local sites = require('sites')
local turns = require('turns')
local wake = require('wake')

local call, now, key, job_key = redis.call, context.now, context.key, context.job_key
local min, max = math.min, math.max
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

-- `plan` has the `count`, and may have `from_tail`, the `gates` that the tickets count at, or the `ending`
-- that their URLs get without a request. Returns the last ticket.
local function issue(pass, job, domain, queue, plan)
  local rank, origin = queue:match('^(%d+) (.+)$')
  local list = queues.key(job.id, queue)
  local items = call(plan.from_tail and 'RPOP' or 'LPOP', list, min(plan.count, pass.room)) or {}
  if call('EXISTS', list) == 0 then
    call('ZREM', job_key(job.id, 'lines:' .. domain), queue)
  end
  local ticket
  for _, item in ipairs(items) do
    local task, again, lost = queues.read_item(item)
    local ending = plan.ending or (lost >= LIMIT.LOST_CLAIMS and { reason = 'worker_lost', detail = '' } or nil)
    ticket = pass.seed .. '.' .. (pass.issued_before + #pass.tickets + 1)
    local url = { job = job.id, domain = domain, origin = origin, rank = tonumber(rank), lost = lost, task = task }
    url.renders = job.rules.renders and not ending or nil
    if url.renders then
      call('SADD', key('rendering'), ticket)
    end
    call('HSET', key('tickets'), ticket, cmsgpack.pack(url))
    call('ZADD', key('deadlines'), now + LIMIT.LAPSE, ticket)
    for _, gate in ipairs(plan.gates or {}) do
      leases.grant('pending:' .. gate.id, ticket, now + LIMIT.PENDING)
    end
    pass.tickets[#pass.tickets + 1] = {
      ticket = ticket, job = job.id, domain = domain, task = task, again = again, ending = ending,
      renders = job.rules.renders,
    }
  end
  pass.room = pass.room - #items
  if job.account and not plan.ending then
    local accounts = require('accounts')
    accounts.pay_for_tickets(job, #items)
  end
  return ticket
end

-- Serves a job's first queue, or moves it out of the way. Returns a time if the domain must wait.
local function serve(pass, job, domain, queue, share)
  local origin = queue:match(' (.+)$')
  local site, refusing = sites.get(origin), cells.get('gate:' .. domain).trouble
  local blocked = budgets.orders(domain).blocked
  local ending = blocked and { reason = 'blocked', detail = blocked }
    or job.out_of_time and { reason = 'max_time', detail = '' }
    or given_up(refusing, job, domain) or given_up(site.trouble, job, origin)
  if ending then
    issue(pass, job, domain, queue, { count = LIMIT.VISIT, ending = ending })
    return
  end
  local at_domain, domain_ready = room.at_domain(domain)
  if at_domain == 0 then
    return domain_ready
  end
  local in_job, job_ready = room.in_job(job, domain)
  if in_job == 0 then
    queues.sleep(job, domain, job_ready)
    return
  end
  local at_origin, origin_ready = room.at_origin(domain, origin)
  if at_origin == 0 then
    queues.park(job, domain, queue, origin, origin_ready)
    return
  end
  local in_browsers = job.rules.renders and browsers.room(pass.called, job, domain) or LIMIT.VISIT
  if in_browsers == 0 then
    queues.sleep(job, domain, now + LIMIT.IDLE)
    return
  end
  local ticket = issue(pass, job, domain, queue, {
    count = min(share, at_domain, in_job, at_origin, in_browsers),
    from_tail = probes_from_tail(refusing, job, domain) or probes_from_tail(site.trouble, job, origin),
    gates = gates.of_request(job, domain, origin),
  })
  if site.trouble or not sites.knows_robots(site) then
    site.scout = ticket
    sites.keep(origin, now + LIMIT.MEMORY)
  end
  if share == 1 then
    turns.pass(job, domain)
  end
end

-- Returns when the domain's jobs may next have work.
local function serve_domain(pass, domain)
  local in_turn, stop_at = key('turns:' .. domain), max(0, pass.room - LIMIT.VISIT)
  for _ = 1, 2 * LIMIT.VISIT do
    local next_up = call('ZRANGE', in_turn, 0, 1)
    if not next_up[1] then
      return NEVER
    elseif pass.room <= stop_at then
      break
    end
    pass.moves = pass.moves + 1
    local job = jobs.find(next_up[1])
    local queue = jobs.is_runnable(job) and call('ZRANGE', job_key(job.id, 'lines:' .. domain), 0, 0)[1]
    if queue then
      local later = serve(pass, job, domain, queue, next_up[2] and 1 or LIMIT.VISIT)
      if later then
        return later
      end
    else
      call('ZREM', in_turn, next_up[1])
    end
  end
  -- Behind the domains that were already due.
  return now + 1
end

local function serve_ready_domains(pass)
  local ready = key('ready')
  for _, domain in ipairs(context.due(ready, LIMIT.CHUNK)) do
    if pass.room <= 0 or pass.moves >= LIMIT.CHUNK then
      return
    end
    -- A block ends the URLs of parked queues too.
    local blocked = budgets.orders(domain).blocked
    pass.moves = pass.moves + queues.wake_sleepers(domain, blocked)
    local later = serve_domain(pass, domain)
    local sleeper_wakes = context.earliest(key('naps:' .. domain))
    later = min(later, sleeper_wakes < NEVER and blocked and now + 1 or sleeper_wakes)
    if later < NEVER or call('EXISTS', key('turns:' .. domain)) == 1 then
      call('ZADD', ready, later, domain)
    else
      call('ZREM', ready, domain)
    end
  end
end

function dispatch.Dispatch(step)
  local woke_scheduler = context.wakes_scheduler
  wake.reset()
  local held_until = server.held_until(step.timeout)
  local out = call('ZCOUNT', key('deadlines'), now + LIMIT.LAPSE - LIMIT.SILENCE, '+inf')
  local free = (meta.number('capacity') or 0) - out
  if held_until > now or free <= 0 or not meta.get('budget') or not server.has_orders() then
    return { tickets = {}, rest = LIMIT.RECHECK }
  end
  local rejoining = call('HRANDFIELD', key('rejoining'), 1, 'WITHVALUES')
  if rejoining[1] then
    turns.rejoin(rejoining[1], rejoining[2])
  end
  local is_recalling = delays.recall_some()
  delays.end_due()
  local called, is_calling = browsers.call_next()
  local pass = {
    seed = step.seed, issued_before = meta.number('issued') or 0,
    tickets = {}, room = min(free, LIMIT.CHUNK), moves = 0, called = called,
  }
  serve_ready_domains(pass)
  if pass.tickets[1] then
    meta.set('issued', pass.issued_before + #pass.tickets)
  end
  -- The scheduler learns from the reply when to look again.
  context.wakes_scheduler = woke_scheduler
  wake.reset()
  local later = (rejoining[1] or is_recalling or is_calling) and now
    or min((context.earliest(key('ready'))), (context.earliest(key('retries'))))
  return { tickets = pass.tickets, rest = max(0, min(later - now, LIMIT.RECHECK)) }
end

return dispatch
