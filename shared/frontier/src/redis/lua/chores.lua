-- Work that a job needs of a scheduler. `chores` has "<kind> <job> <created>" for each, by when it is due.
--
-- Any number of schedulers may do a chore at once. The cell `chore:<name>` only spares them that: while
-- one has taken the chore, and for a moment afterwards, news of it waits.

local cells = require('cells')
local context = require('context')
local jobs = require('jobs')

local call, now, set = redis.call, context.now, context.key('chores')
local chores = {}

local function name_of(kind, id, created)
  return kind .. ' ' .. id .. ' ' .. context.digits(created)
end

local function set_due(name, time, state)
  call('ZADD', set, time, name)
  cells.keep(cells.put('chore:', name, state), time)
end

-- Makes it due soon.
function chores.note(kind, job)
  local name = name_of(kind, job.id, job.created)
  local state = cells.get('chore:', name)
  if not state.has_news then
    state.has_news, context.wakes.chores = true, true
    set_due(name, math.max(now, state.not_before or 0), state)
  end
end

function chores.plan(kind, job, time)
  call('ZADD', set, time, name_of(kind, job.id, job.created))
end

function chores.drop(kind, job)
  local name = name_of(kind, job.id, job.created)
  call('ZREM', set, name)
  cells.remove('chore:', name)
end

function chores.TakeChores(step)
  local taken = {}
  for i, name in ipairs(context.due(set, step.count)) do
    local kind, id, created = name:match('^(%S+) (%S+) (%S+)$')
    set_due(name, now + LIMIT.CHORE, { not_before = now + LIMIT.CHORE })
    taken[i] = { kind = kind, job = id, created = tonumber(created) }
  end
  return { chores = taken, rest = math.max(0, math.min(context.earliest(set) - now, LIMIT.CHORE)) }
end

function chores.EndChore(step)
  local chore = step.chore
  local name, job = name_of(chore.kind, chore.job, chore.created), jobs.find(chore.job)
  if not job or job.expires or job.created ~= chore.created then
    return chores.drop(chore.kind, { id = chore.job, created = chore.created })
  end
  local has_news, not_before = cells.get('chore:', name).has_news, now + step.rest
  set_due(name, has_news and not_before or now + step.again_in, { has_news = has_news, not_before = not_before })
  context.wakes.chores = true
end

return chores
