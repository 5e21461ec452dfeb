-- The hash `meta`: the shard's single values, read once for the batch.

local call = redis.call
local meta, values, numbers = {}, {}, {}

local fields = call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
  values[fields[i]] = fields[i + 1]
end

function meta.get(field)
  return values[field]
end

function meta.number(field)
  if values[field] and not numbers[field] then
    numbers[field] = tonumber(values[field])
  end
  return numbers[field]
end

-- Nil removes the field.
function meta.set(field, value)
  values[field], numbers[field] = value, nil
  if value then
    values.format, numbers.format = FORMAT, FORMAT
    call('HSET', KEYS[1], 'format', FORMAT, field, value)
  else
    call('HDEL', KEYS[1], field)
  end
end

return meta
