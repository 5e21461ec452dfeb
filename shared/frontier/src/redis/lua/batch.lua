-- The script's entry. It runs the steps in ARGV[1], and gives their packed replies. `wire.rs` has the format.
-- A module is built only when a step needs it.

local context = require('context')
local meta = require('meta')
local packed = require('packed')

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

local function run_in_a_row(step, at, ...)
  packed.send(step(...))
  return at
end

local function run(module, name, at, argument)
  if frees_memory(module, name) then
    -- A script that has removed something may go on writing at `maxmemory`.
    redis.call('DEL', KEYS[2])
  end
  local reply = require(module)[name](argument)
  packed.send(type(reply) == 'table' and reply.packed or cmsgpack.pack(reply))
  return at
end

local batch, read = ARGV[1], cmsgpack.unpack_limit
local at, tickets, route_fields = read(batch, 2, 0)
if tickets then
  local issued = require('issued')
  issued.fetch(tickets)
end
if route_fields then
  local routes = require('routes')
  routes.name(route_fields)
end
while at >= 0 do
  local module, name, width, count
  at, module, name, width, count = read(batch, 4, at)
  local step = width > 1 and require(module)[name]
  for _ = 1, count do
    at = step and run_in_a_row(step, read(batch, width, at)) or run(module, name, read(batch, 1, at))
  end
end
if format < FORMAT and meta.number('format') == FORMAT then
  local upgrade = require('upgrade')
  upgrade.from_1()
end
if was_empty and context.has_heads and meta.get('format') then
  meta.set('shards', context.shards)
end
context.finish()
return packed.reply
