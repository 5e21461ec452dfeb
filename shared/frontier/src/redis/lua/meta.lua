-- The hash `meta`: the shard's single values, read once for the batch.

local call = redis.call
local meta, values = {}, {}

local fields = call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
  values[fields[i]] = fields[i + 1]
end

function meta.get(field)
  return values[field]
end

function meta.number(field)
  return tonumber(values[field])
end

-- Nil removes the field.
function meta.set(field, value)
  values[field] = value
  if value then
    values.format = FORMAT
    call('HSET', KEYS[1], 'format', FORMAT, field, value)
  else
    call('HDEL', KEYS[1], field)
  end
end

return meta
