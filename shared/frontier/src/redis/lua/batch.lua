-- The script's entry. It runs the steps in ARGV[1], and gives their packed replies. `wire.rs` has the format.
-- A module is built only when a step needs it.

local context = require('context')
local meta = require('meta')

-- The steps on the way to a job's removal, or its URLs' move to the store.
local function frees_memory(module, name)
  return module == 'chores' or name == 'Enrol' or name == 'Align' or name == 'NoteAligned' or name == 'Finish'
end

if not redis.REDIS_VERSION_NUM then
  return redis.error_reply('MOSEYVERSION before 7.0')
end
local format = meta.number('format') or FORMAT
if format > FORMAT then
  return redis.error_reply('MOSEYFORMAT ' .. meta.get('format'))
end
local was_empty, shards = not meta.get('format'), meta.number('shards') or 1
if not was_empty and not context.is_part and context.shards > 0 and context.shards ~= shards then
  return redis.error_reply('MOSEYSHARDS ' .. shards)
end

local values, replies, at = { cmsgpack.unpack(ARGV[1]) }, {}, 3
if values[1] then
  local issued = require('issued')
  issued.fetch(values[1])
end
if values[2] then
  local cells = require('cells')
  cells.fetch(values[2])
end
while values[at] do
  local module, name, count = values[at], values[at + 1], values[at + 2]
  local step = require(module)[name]
  if count > 1 then
    replies[#replies + 1] = step(unpack(values, at + 3, at + 2 + count))
  else
    if frees_memory(module, name) then
      -- A script that has removed something may go on writing at `maxmemory`.
      redis.call('DEL', KEYS[2])
    end
    local reply = step(values[at + 3])
    replies[#replies + 1] = type(reply) == 'table' and reply.packed or cmsgpack.pack(reply)
  end
  at = at + 3 + count
end
if format < FORMAT and meta.number('format') == FORMAT then
  local upgrade = require('upgrade')
  upgrade.from_1()
end
if was_empty and context.has_heads and meta.get('format') then
  meta.set('shards', context.shards)
end
context.finish()
return replies
