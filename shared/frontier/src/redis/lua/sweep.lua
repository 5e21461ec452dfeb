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

-- Takes out the first job whose time has come, and returns its id.
local function pop_due(set)
  local id = context.due(key(set), 1)[1]
  if id then
    call('ZREM', key(set), id)
  end
  return id
end

local function end_an_intake()
  local id = pop_due('intakes')
  local job = id and jobs.find(id)
  if job then
    lifecycle.seal(job, 'intake_interrupted')
  end
  return id ~= nil
end

local function end_a_time()
  local id = pop_due('timed')
  local job = id and jobs.find(id)
  if job and jobs.is_runnable(job) then
    lifecycle.run_out_of_time(job)
    delays.recall_of(job)
  end
  return id ~= nil
end

function sweep.Sweep(step)
  fleet.drop_lapsed()
  -- The orders stay as they are while they may be on their way to the store.
  if server.has_orders() then
    end_holds()
  end
  local in_grace = is_in_grace(step.grace)
  local has_ended_one = not in_grace and end_an_intake()
  has_ended_one = end_a_time() or has_ended_one
  cache.sweep()
  local share, limit = server.memory_share()
  pressure.note_memory(share, limit)
  window.resize(step.window, limit)
  local lapsed = in_grace and 0 or tickets.lapse()
  local to_archive = call('ZRANGE', key('to_archive'), 0, LIMIT.CHUNK - 1)
  return { lapsed = lapsed, has_ended_one = has_ended_one, to_archive = to_archive }
end

return sweep
