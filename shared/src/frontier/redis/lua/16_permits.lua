-- Permits, what their answers say of a site, and robots.txt.
--
-- A domain's gate and an origin's `site:` cell both carry health: `strikes` in a row, and then
-- `trouble`, `paused_until` and the permit that is out as the `probe`.

local function start_probe(name, permit, lease_ends)
  local health = cell(name)
  if health.trouble then
    -- The pause goes on for everyone else until the probe has its answer.
    health.probe, health.paused_until = permit, lease_ends
    keep(name, lease_ends + LIMIT.MEMORY)
  end
  return health.trouble
end

local function paused_for(health, permit)
  return health.probe ~= permit and health.paused_until or 0
end

local function slot_is_free(gate, permit)
  local slots = 'slots:' .. gate.id
  return not gate.concurrency or live_at_gate(slots) < gate.concurrency
    or (tonumber(call('ZSCORE', key(slots), permit)) or 0) > now
end

local function grant_permit(step, job, tenant)
  local charge = step.charge
  local orders = orders_for(charge.domain)
  if orders.blocked then return { Blocked = orders.blocked } end
  local domain_cell, site_cell = 'gate:' .. charge.domain, 'site:' .. charge.origin
  local held_until = max(restart_hold(step.timeout), orders.paused_until or 0,
    paused_for(cell(domain_cell), step.permit), paused_for(cell(site_cell), step.permit))
  if held_until > now then
    return { Later = held_until - now }
  end
  local gates, wait = gates_for(job, charge.domain, charge.origin), 0
  for _, gate in ipairs(gates) do
    wait = max(wait, gate.rate and time_to_gain(gate, 1 - tokens_at(gate, now)) or 0)
  end
  if wait > step.reach then
    return { Later = wait }
  end
  for _, gate in ipairs(gates) do
    if not slot_is_free(gate, step.permit) then
      return 'Busy'
    end
  end
  local at = now + wait
  local lease_ends = at + step.timeout + LIMIT.LEASE_GRACE
  for _, gate in ipairs(gates) do
    if gate.rate then
      set_tokens(gate, tokens_at(gate, at) - 1, at)
    end
    if gate.concurrency then
      lease('slots:' .. gate.id, step.permit, lease_ends)
    end
    end_lease('pending:' .. gate.id, charge.ticket)
  end
  local budget = budget_for(charge.domain)
  local granted = { permit = step.permit, job = charge.job, key = tenant, starts = at, budget = budget }
  journal(charge.domain, { Granted = granted })
  return { Granted = {
    at = at, wait = wait,
    domain_trouble = start_probe(domain_cell, step.permit, lease_ends),
    origin_trouble = start_probe(site_cell, step.permit, lease_ends),
  } }
end

function steps.Acquire(step)
  local job = find_job(step.charge.job)
  if not is_runnable(job) or call('HEXISTS', key('tickets'), step.charge.ticket) == 0 then return 'Withdrawn' end
  local acquired = grant_permit(step, job, job.rules.tenant)
  if step.ahead and (acquired == 'Busy' or acquired.Later) then
    local name = 'gate:' .. step.charge.domain
    cell(name).wanted_until = now + min(acquired.Later or 0, LIMIT.PENDING) + LIMIT.RESERVE
    keep(name, now)
  end
  return acquired
end

-- Returns whether the verdict began a pause.
local function judge(name, permit, verdict, domain, subject)
  local health, failed = cell(name), type(verdict) == 'table' and verdict.Failed
  local was_probe = health.probe == permit
  if health.trouble and not was_probe then
    -- Permitted before the pause, which has already answered it.
    return false
  elseif not was_probe and not failed and (verdict == 'Neutral' or not health.strikes) then
    return false
  end
  health.probe, health.paused_until = nil, nil
  if verdict == 'Healthy' then
    health.strikes, health.trouble = nil, nil
    health.recovered = was_probe and now or health.recovered
  elseif failed then
    health.strikes = (health.strikes or 0) + failed.strikes
    if was_probe or health.strikes >= LIMIT.STRIKES then
      health.trouble, health.paused_until = failed.trouble, now + failed.pause
      note_hold(domain, subject, failed.trouble.cause, health.paused_until)
      journal(domain, { Paused = { subject = subject, cause = failed.trouble.cause, ends = health.paused_until } })
    end
  end
  keep(name, health.paused_until and health.paused_until + LIMIT.MEMORY or now)
  return health.paused_until ~= nil
end

local answered = {}
function steps.Release(step)
  local charge, report = step.charge, step.report
  local job = find_job(charge.job)
  local domain_cell, site_cell = 'gate:' .. charge.domain, 'site:' .. charge.origin
  local lease_ends = tonumber(call('ZSCORE', key('slots:' .. charge.domain), step.permit))
  local paused, strain = false, nil
  journal(charge.domain, { Released = { permit = step.permit, answer = report.answer } })
  if lease_ends and lease_ends > now then
    for _, gate in ipairs(gates_for(job, charge.domain, charge.origin)) do
      if gate.concurrency then
        end_lease('slots:' .. gate.id, step.permit)
        count_completion(gate)
      end
      local state = gate_state(gate)
      if gate.rate and report.unspent and report.unspent == state.spent then
        set_tokens(gate, state.tokens + 1, state.spent)
      end
    end
    strain = add_sample(charge.domain, charge.origin, report.sample)
    paused = judge(domain_cell, step.permit, report.domain, charge.domain, charge.domain)
    paused = judge(site_cell, step.permit, report.origin, charge.domain, charge.origin) or paused
    if report.answered and not has_ended(job) and not answered[job.id .. charge.origin] then
      answered[job.id .. charge.origin] = true
      call('SADD', job_key(job.id, 'answered'), charge.domain, charge.origin)
    end
    nudge(charge.domain, charge.job, charge.origin, true)
  end
  local troubled = cell(domain_cell).trouble ~= nil or cell(site_cell).trouble ~= nil
  return { troubled = troubled, paused = paused, strain = strain }
end

function steps.ReadRobots(step)
  local name = 'site:' .. step.origin
  local site = cell(name)
  local body = knows_robots(site) and call('GET', key('robots:' .. step.origin))
  if body then
    return { Known = { body = body, expires = site.robots } }
  elseif site.scout ~= step.ticket and scout_is_out(site) then
    return 'BeingFetched'
  end
  site.scout, site.robots = step.ticket, nil
  keep(name, now + LIMIT.MEMORY)
  return { Fetch = site.robots_next and now < site.rests_until + LIMIT.IDLE and site.robots_next or '' }
end

function steps.SaveRobots(step)
  local name = 'site:' .. step.origin
  local site, done, redirected = cell(name), step.progress.Done, step.progress.Redirected
  if redirected then
    site.robots_next, site.rests_until = redirected.next, now + redirected.rest
    keep(name, site.rests_until)
    return
  elseif not done then
    if site.scout == step.progress.GivenUp then
      site.scout = nil
      keep(name, now)
    end
    return
  end
  local life = meta.full and LIMIT.BRIEF_ROBOTS_LIFE or LIMIT.ROBOTS_LIFE
  site.robots, site.pace, site.robots_next, site.rests_until = now + life, done.pace, nil, nil
  keep(name, site.robots)
  call('SET', key('robots:' .. step.origin), done.body, 'PX', milliseconds_until(site.robots))
  local gate = pace_gate(done.pace)
  if gate then
    -- The request for robots.txt counts too.
    set_tokens(gate, min(0, tokens_at(gate, now)), now)
  end
  nudge(step.domain, nil, step.origin)
end
