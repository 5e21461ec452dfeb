-- Sorted sets of leases, each scored by its expiry. A gate keeps its own in its cell.

local context = require('context')

local call, now, key = redis.call, context.now, context.key
local leases = {}

function leases.count(name)
  return call('ZCOUNT', key(name), now + 1, '+inf')
end

function leases.is_held(name, member)
  return (tonumber(call('ZSCORE', key(name), member)) or 0) > now
end

function leases.grant(name, member, expires)
  local set, life = key(name), context.milliseconds_until(expires + LIMIT.IDLE)
  call('ZADD', set, expires, member)
  call('ZREMRANGEBYSCORE', set, '-inf', now)
  if call('PEXPIRE', set, life, 'GT') == 0 then
    call('PEXPIRE', set, life, 'NX')
  end
end

function leases.remove(name, member)
  call('ZREM', key(name), member)
end

return leases
