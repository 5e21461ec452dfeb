-- Shares the browsers' room. When they are full each domain waits its turn, or the one that has just
-- freed a place would always take it again.
--
--   rendering              the tickets that need a browser
--   browser_line           the domains that wait, the longest first
--   browser_line:<domain>  its jobs, by priority and then in turn

local context = require('context')
local meta = require('meta')
local turns = require('turns')
local wake = require('wake')

local call, now, key = redis.call, context.now, context.key
local browsers = {}

local function free_places()
  return (meta.number('renders') or 0) - call('SCARD', key('rendering'))
end

local function wait_in(set, score, member)
  call('ZADD', set, 'NX', score, member)
  call('PEXPIRE', set, context.milliseconds_until(now + 2 * LIMIT.IDLE))
end

-- Wakes as many of those that wait as there are free places. Returns them as a set of "<domain> <job>".
function browsers.call_next()
  local called = {}
  local free = meta.get('renders') and math.min(free_places(), LIMIT.VISIT) or 0
  local domains = free > 0 and call('ZPOPMIN', key('browser_line'), free) or {}
  for i = 1, #domains, 2 do
    local domain, waiting_jobs = domains[i], key('browser_line:' .. domains[i])
    local job_id = call('ZPOPMIN', waiting_jobs)[1]
    if job_id then
      called[domain .. ' ' .. job_id] = true
      wake.domain(domain, job_id, job_id)
    end
    if call('EXISTS', waiting_jobs) == 1 then
      wait_in(key('browser_line'), now, domain)
    end
  end
  return called, domains[1] ~= nil
end

-- With no room, the job waits to be called.
function browsers.room(called, job, domain)
  local domains, entry, free = key('browser_line'), domain .. ' ' .. job.id, free_places()
  local was_called = called[entry]
  called[entry] = nil
  if free > 0 and was_called then
    return 1
  elseif free > 0 and call('EXISTS', domains) == 0 and not next(called) then
    return free
  end
  local waiting_jobs = key('browser_line:' .. domain)
  wait_in(domains, now, domain)
  wait_in(waiting_jobs, turns.last(job, waiting_jobs), job.id)
  return 0
end

return browsers
