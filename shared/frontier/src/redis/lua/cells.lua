-- A cell is a small table under one key. It is read once and written once for the whole batch.

local context = require('context')

local call, now, prefix = redis.call, context.now, context.key('')
local cells, read, changed = {}, {}, {}

local function take(name, packed)
  local value = packed and cmsgpack.unpack(packed)
  if not value or (value.expires and value.expires <= now) then
    value = {}
  end
  read[name] = value
  return value
end

-- An empty table if there is none.
function cells.get(name)
  return read[name] or take(name, call('GET', prefix .. name))
end

-- Reads cells that will be needed, in one command.
function cells.fetch(names)
  local keys = {}
  for i = 1, #names do
    keys[i] = prefix .. names[i]
  end
  local values = keys[1] and call('MGET', unpack(keys)) or keys
  for i = 1, #values do
    if not read[names[i]] then
      take(names[i], values[i])
    end
  end
end

function cells.put(name, value)
  read[name], changed[name] = value, value
end

-- Marks a cell as changed, and as needed until at least `time`.
function cells.keep(name, time)
  local value = read[name]
  if (value.expires or 0) < time + LIMIT.IDLE then
    value.expires = time + LIMIT.IDLE
  end
  changed[name] = value
end

function cells.remove(name)
  read[name], changed[name] = {}, nil
  call('DEL', prefix .. name)
end

context.on_finish(function()
  for name, value in pairs(changed) do
    if value.expires then
      call('SET', prefix .. name, cmsgpack.pack(value), 'PX', context.milliseconds_until(value.expires))
    else
      call('SET', prefix .. name, cmsgpack.pack(value))
    end
  end
end)

return cells
