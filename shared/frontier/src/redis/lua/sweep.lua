-- Ends whatever has passed its deadline.

local budgets = require('budgets')
local cache = require('cache')
local context = require('context')
local delays = require('delays')
local fleet = require('fleet')
local jobs = require('jobs')
local lifecycle = require('lifecycle')
local meta = require('meta')
local pressure = require('pressure')
local server = require('server')
local tickets = require('tickets')
local window = require('window')

local call, now, key = redis.call, context.now, context.key
local sweep = {}

local function end_holds()
  for _, hold in ipairs(context.due(key('holds'), LIMIT.CHUNK)) do
    call('ZREM', key('holds'), hold)
    if hold:match(' operator$') then
      local domain = hold:match('^%S+')
      budgets.save_orders(domain, budgets.orders(domain))
    end
  end
end

local function is_in_grace(grace)
  if now - (meta.number('swept') or now) > grace then
    meta.set('grace_ends', now + grace)
  end
  meta.set('swept', now)
  return now < (meta.number('grace_ends') or 0)
end

local function end_job_times()
  for _, id in ipairs(context.due(key('timed'), 1)) do
    call('ZREM', key('timed'), id)
    local job = jobs.find(id)
    if jobs.is_runnable(job) then
      lifecycle.run_out_of_time(job)
      delays.start_recall()
    end
  end
end

function sweep.Sweep(step)
  fleet.drop_lapsed()
  -- The orders stay as they are while they may be on their way to the store.
  if server.has_orders() then
    end_holds()
  end
  local in_grace = is_in_grace(step.grace)
  for _, id in ipairs(in_grace and {} or context.due(key('intakes'), 1)) do
    lifecycle.seal(jobs.find(id), 'intake_interrupted')
  end
  end_job_times()
  cache.sweep()
  local share, limit = server.memory_share()
  pressure.note_memory(share, limit)
  window.resize(step.window, limit)
  local lapsed = in_grace and 0 or tickets.lapse()
  return { lapsed = lapsed, to_archive = call('ZRANGE', key('to_archive'), 0, LIMIT.CHUNK - 1) }
end

return sweep
