-- A cell is a small table under the key `<kind><id>`. It is read once and written once for the whole batch.

local context = require('context')

local call, now, prefix = redis.call, context.now, context.key('')
-- `read` has them by kind and id, and false for one that is wanted.
local cells, read, key_of, changed = {}, {}, {}, {}
local wanted, wanted_ids, wanted_kinds = {}, {}, {}
-- A key's life ends at a multiple of this, so that most writes can leave it as it is.
local LIFE_STEP, needs_life = 8 * SECOND, {}

local function of_kind(kind)
  read[kind] = read[kind] or {}
  return read[kind]
end

-- It is read with the next cell that is needed, in one command.
function cells.want(kind, id)
  local known = read[kind] or of_kind(kind)
  if known[id] == nil then
    local at = #wanted + 1
    known[id], wanted[at], wanted_ids[at], wanted_kinds[at] = false, prefix .. kind .. id, id, kind
  end
end

local function read_wanted()
  local values = call('MGET', unpack(wanted))
  for i = 1, #values do
    local known, id = read[wanted_kinds[i]], wanted_ids[i]
    if not known[id] then
      local cell = values[i] and cmsgpack.unpack(values[i])
      cell = cell and not (cell.expires and cell.expires <= now) and cell or {}
      known[id], key_of[cell] = cell, wanted[i]
    end
    wanted[i] = nil
  end
end

-- An empty table if there is none.
function cells.get(kind, id)
  local known = read[kind]
  local cell = known and known[id]
  if cell then
    return cell
  end
  cells.want(kind, id)
  read_wanted()
  return read[kind][id]
end

function cells.key(cell)
  return key_of[cell]
end

function cells.put(kind, id, cell)
  local known = read[kind] or of_kind(kind)
  if known[id] ~= cell then
    known[id], key_of[cell] = cell, prefix .. kind .. id
  end
  changed[key_of[cell]], needs_life[cell] = cell, true
  return cell
end

-- Marks a cell as changed, and as needed until at least `time`.
function cells.keep(cell, time)
  local was, expires = cell.expires or 0, time + LIMIT.IDLE
  if was < expires then
    cell.expires = expires
    if was < expires - expires % LIFE_STEP then
      needs_life[cell] = true
    end
  end
  changed[key_of[cell]] = cell
end

function cells.remove(kind, id)
  local key = key_of[cells.put(kind, id, {})]
  changed[key] = nil
  call('DEL', key)
end

context.on_finish(function()
  for key, cell in next, changed do
    local expires = cell.expires
    if not expires then
      call('SET', key, cmsgpack.pack(cell))
    elseif needs_life[cell] then
      call('SET', key, cmsgpack.pack(cell), 'PX', context.milliseconds_until(expires - expires % LIFE_STEP + LIFE_STEP))
    else
      call('SET', key, cmsgpack.pack(cell), 'KEEPTTL')
    end
  end
end)

return cells
