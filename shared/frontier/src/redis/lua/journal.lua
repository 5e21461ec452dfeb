-- `journal` is a list of packed entries, and `meta.journal` is the number of its first. An entry's fields come in a
-- row, or in format 1 with their names.

local context = require('context')
local meta = require('meta')
local packed = require('packed')

local call, now, list = redis.call, context.now, context.key('journal')
local pack, ENTRY = cmsgpack.pack, packed.struct(3) .. cmsgpack.pack(now)
local journal, new_entries, packed_before = {}, {}, {}

function journal.add(domain, event)
  -- Such a shard has every domain's orders, but no domain.
  if not context.has_heads then
    new_entries[#new_entries + 1] = ENTRY .. pack(domain, event)
  end
end

-- For an entry that lacks only its time.
function journal.add_packed(entry)
  new_entries[#new_entries + 1] = ENTRY .. entry
end

-- `head` has the entry up to its job. It, `starts` and `url` are packed already.
function journal.add_grant(head, job, starts, budget, url, address)
  packed_before[job] = packed_before[job] or pack(job.rules.tenant)
  packed_before[budget] = packed_before[budget] or pack(budget)
  new_entries[#new_entries + 1] =
    ENTRY .. head .. packed_before[job] .. starts .. packed_before[budget] .. url .. pack(address)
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
  packed.send(packed.struct(4) .. pack(now, first, ends) .. packed.list(#items))
  for _, item in ipairs(items) do
    packed.send(item)
  end
  return packed.SENT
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
