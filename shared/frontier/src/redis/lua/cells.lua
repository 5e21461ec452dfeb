-- A cell is a small table under the key `<kind><id>`. It is read once and written once for the whole batch.
--
-- A cell may be kept inside another, so that both take one read and one write. It is then that one's `inner`, with
-- its `id` and a life of its own.

local context = require('context')

local call, now, prefix = redis.call, context.now, context.key('')
local pack, unpack_cell = cmsgpack.pack, cmsgpack.unpack
-- `read` has them by kind and id, and false for one that is wanted.
local cells, read, key_of, outer_of, changed = {}, {}, {}, {}, {}
local wanted, wanted_ids, wanted_kinds = {}, {}, {}
-- A key's life ends at a multiple of this, so that most writes can leave it as it is.
local LIFE_STEP, needs_life = 8 * SECOND, {}

local function start_kind(kind)
  read[kind] = {}
  return read[kind]
end

-- It is read with the next cell that is needed, in one command.
function cells.want(kind, id)
  local known = read[kind] or start_kind(kind)
  if known[id] == nil then
    local at = #wanted + 1
    known[id], wanted[at], wanted_ids[at], wanted_kinds[at] = false, prefix .. kind .. id, id, kind
  end
end

-- Without what has expired.
local function open(value)
  local cell = unpack_cell(value)
  local inner = cell.inner
  if cell.expires and cell.expires <= now then
    cell = { inner = inner }
  end
  if inner and inner.expires > now then
    outer_of[inner] = cell
  elseif inner then
    cell.inner = nil
  end
  return cell
end

local function read_wanted()
  local values = call('MGET', unpack(wanted))
  for i = 1, #values do
    local known, id = read[wanted_kinds[i]], wanted_ids[i]
    if not known[id] then
      local cell = values[i] and open(values[i]) or {}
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
  local known = read[kind] or start_kind(kind)
  if known[id] ~= cell then
    changed[known[id] or cell] = nil
    known[id], key_of[cell] = cell, prefix .. kind .. id
  end
  changed[cell], needs_life[cell] = true, true
  return cell
end

-- Marks a cell as changed, and as needed until at least `time`.
function cells.keep(cell, time)
  local was, expires, stored = cell.expires or 0, time + LIMIT.IDLE, outer_of[cell] or cell
  if was < expires then
    cell.expires = expires
    if was < expires - expires % LIFE_STEP then
      needs_life[stored] = true
    end
  end
  changed[stored] = true
end

function cells.remove(kind, id)
  local cell = cells.put(kind, id, {})
  changed[cell] = nil
  call('DEL', key_of[cell])
end

-- For a cell that has been kept. The one that was inside, which is of the same kind, gets its key back.
function cells.move_inside(outer, kind, id)
  local cell, former = cells.get(kind, id), outer.inner
  cells.remove(kind, id)
  if former then
    cells.put(kind, former.id, former)
    former.id, outer_of[former] = nil, nil
  end
  outer.inner, cell.id, outer_of[cell] = cell, id, outer
  changed[outer], needs_life[outer] = true, true
end

context.on_finish(function()
  for cell in next, changed do
    local expires, inner = cell.expires, cell.inner
    if inner and inner.expires > (expires or 0) then
      expires = inner.expires
    end
    if not expires then
      call('SET', key_of[cell], pack(cell))
    elseif needs_life[cell] then
      call('SET', key_of[cell], pack(cell), 'PX', context.milliseconds_until(expires - expires % LIFE_STEP + LIFE_STEP))
    else
      call('SET', key_of[cell], pack(cell), 'KEEPTTL')
    end
  end
end)

return cells
