-- `journal` is a list of packed entries, and `meta.journal` is the number of its first. An entry's fields come in a
-- row, or in format 1 with their names.

local context = require('context')
local meta = require('meta')
local packed = require('packed')

local call, now, list = redis.call, context.now, context.key('journal')
local pack, ENTRY = cmsgpack.pack, packed.struct(3) .. cmsgpack.pack(now)
local GRANTED, RELEASED = packed.variant('Granted') .. packed.struct(7), packed.variant('Released') .. packed.struct(2)
local journal, new_entries, packed_budgets = {}, {}, {}

function journal.add(domain, event)
  -- Such a shard has every domain's orders, but no domain.
  if not context.has_heads then
    new_entries[#new_entries + 1] = ENTRY .. pack(domain, event)
  end
end

function journal.add_grant(domain, permit, job, starts, budget, url, address)
  packed_budgets[budget] = packed_budgets[budget] or pack(budget)
  new_entries[#new_entries + 1] = ENTRY .. pack(domain) .. GRANTED .. pack(permit, job.id, job.rules.tenant, starts)
    .. packed_budgets[budget] .. pack(url, address)
end

-- `answer` is packed already.
function journal.add_release(domain, permit, answer)
  new_entries[#new_entries + 1] = ENTRY .. pack(domain) .. RELEASED .. pack(permit) .. answer
end

local function write()
  if new_entries[1] then
    call('RPUSH', list, unpack(new_entries))
    call('PEXPIRE', list, context.milliseconds_until(now + LIMIT.JOURNAL_LIFE))
    new_entries = {}
  end
end

context.on_finish(write)

function journal.ReadJournal(step)
  write()
  local oldest = meta.number('journal') or 0
  local ends = oldest + call('LLEN', list)
  local first = math.min(math.max(step.from, oldest), ends)
  local items = step.count > 0 and call('LRANGE', list, first - oldest, first - oldest + step.count - 1) or {}
  return { packed = packed.struct(4) .. pack(now, first, ends) .. packed.list(items) }
end

function journal.TrimJournal(step)
  write()
  local count = step.upto - (meta.number('journal') or 0)
  local last = count > 0 and call('LINDEX', list, count - 1)
  last = last and cmsgpack.unpack(last)
  if last and (last[1] or last.at) == step.last then
    call('LTRIM', list, count, -1)
    meta.set('journal', step.upto)
  end
end

return journal
