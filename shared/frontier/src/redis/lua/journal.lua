-- `journal` is a list of packed entries, and `meta.journal` is the number of its first.

local context = require('context')
local meta = require('meta')

local call, now, list = redis.call, context.now, context.key('journal')
local journal, new_entries = {}, {}

function journal.add(domain, event)
  -- Such a shard has every domain's orders, but no domain.
  if not context.has_heads then
    new_entries[#new_entries + 1] = cmsgpack.pack({ at = now, domain = domain, event = event })
  end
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
  -- The entries are packed already, so the two array headers of the reply are written by hand.
  local header = string.char(0xdc, math.floor(#items / 256), #items % 256)
  return { packed = string.char(0x94) .. cmsgpack.pack(now, first, ends) .. header .. table.concat(items) }
end

function journal.TrimJournal(step)
  write()
  local count = step.upto - (meta.number('journal') or 0)
  local last = count > 0 and call('LINDEX', list, count - 1)
  if last and cmsgpack.unpack(last).at == step.last then
    call('LTRIM', list, count, -1)
    meta.set('journal', step.upto)
  end
end

return journal
