-- Pieces of MessagePack, for what every page packs. Fields in a row cost a third of a table with their names,
-- and Rust reads a struct from either.
--
-- The script's reply is a list of such pieces, which Rust joins: Lua would hash each byte of a joined string again.
-- A piece may also be a list of texts.

local reply, pieces = {}, 0
local packed = { NIL = '\192', FALSE = '\194', NO_ITEMS = '\144', reply = reply }
-- What a step returns that has sent all of its reply.
packed.SENT = { packed = '' }

-- What comes before the fields of a struct, in their order. It has at most 15.
function packed.struct(fields)
  return string.char(0x90 + fields)
end

-- What comes before the items of a list.
function packed.list(length)
  return struct.pack('>BI4', 0xdd, length)
end

-- What comes before the value of an enum's variant.
function packed.variant(name)
  return '\129' .. cmsgpack.pack(name)
end

-- Adds a piece to the reply, ahead of what the step returns.
function packed.send(piece)
  pieces = pieces + 1
  reply[pieces] = piece
end

-- Keeps a place for a piece that is not known yet, and returns the function that fills it.
function packed.reserve()
  packed.send('')
  local at = pieces
  return function(piece)
    reply[at] = piece
  end
end

return packed
