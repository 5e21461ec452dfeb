-- Sorted sets of leases, each scored by its expiry.

local context = require('context')

local call, now, key = redis.call, context.now, context.key
local leases, counts, last_expiry, was_empty = {}, {}, {}, {}

function leases.count(name)
  return call('ZCOUNT', key(name), now + 1, '+inf')
end

-- The same, read once for the batch. Only for a set that nothing but this module changes.
function leases.cached_count(name)
  counts[name] = counts[name] or leases.count(name)
  return counts[name]
end

function leases.is_held(name, member)
  return (tonumber(call('ZSCORE', key(name), member)) or 0) > now
end

function leases.grant(name, member, expires)
  local count, is_new = counts[name], call('ZADD', key(name), expires, member) == 1
  counts[name] = count and is_new and count + 1 or nil
  was_empty[name] = was_empty[name] or count == 0
  last_expiry[name] = math.max(last_expiry[name] or 0, expires)
end

function leases.remove(name, member)
  if call('ZREM', key(name), member) == 1 then
    counts[name] = nil
  end
end

context.on_finish(function()
  for name, expires in pairs(last_expiry) do
    local set, life = key(name), context.milliseconds_until(expires + LIMIT.IDLE)
    -- A lease that has run out only takes room, so now and then is enough.
    if now % 8 == 0 then
      call('ZREMRANGEBYSCORE', set, '-inf', now)
    end
    if was_empty[name] then
      call('PEXPIRE', set, life)
    elseif call('PEXPIRE', set, life, 'GT') == 0 then
      call('PEXPIRE', set, life, 'NX')
    end
  end
end)

return leases
