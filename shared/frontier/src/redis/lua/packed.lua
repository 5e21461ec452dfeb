-- Pieces of MessagePack, for what every page packs. Fields in a row cost a third of a table with their names,
-- and Rust reads a struct from either.

local packed = { NIL = '\192', NO_ITEMS = '\144' }

-- What comes before the fields of a struct, in their order. It has at most 15.
function packed.struct(fields)
  return string.char(0x90 + fields)
end

-- Of items that are packed already.
function packed.list(items)
  return struct.pack('>BH', 0xdc, #items) .. table.concat(items)
end

-- What comes before the value of an enum's variant.
function packed.variant(name)
  return '\129' .. cmsgpack.pack(name)
end

return packed
