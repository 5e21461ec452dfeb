-- The cache index: hashes `cache:<number>` of packed {expiry, entry}. Redis 7.0 cannot expire a field,
-- so sweeps do that, and a hash outlasts its last entry by a little. `meta.has_cache` is set with the first entry.

local context = require('context')
local meta = require('meta')
local server = require('server')

local call, now, key = redis.call, context.now, context.key
local HASHES_DROPPED_AT_ONCE = 32
local cache = {}

local function hash_of(name)
  local a, b, c = name:byte(1, 3)
  return key('cache:', context.digits((a * 961 + b * 31 + c) % LIMIT.CACHE_HASHES))
end

function cache.read(name)
  local packed = name and meta.get('has_cache') and call('HGET', hash_of(name), name)
  local item = packed and cmsgpack.unpack(packed)
  return item and item[1] > now and item[2] or nil
end

function cache.ReadCache(step)
  return cache.read(step.key)
end

function cache.CacheChange(change)
  local hash, expires = hash_of(change.key), math.min(NEVER, now + change.life)
  if not change.entry or meta.get('cache_yields') then
    call('HDEL', hash, change.key)
    return
  end
  if call('HLEN', hash) >= LIMIT.IN_A_CACHE_HASH and call('HEXISTS', hash, change.key) == 0 then
    call('HDEL', hash, unpack(call('HRANDFIELD', hash, 2)))
  end
  if not meta.get('has_cache') then
    meta.set('has_cache', 1)
  end
  call('HSET', hash, change.key, cmsgpack.pack({ expires, change.entry }))
  local life = context.milliseconds_until(expires + LIMIT.IDLE)
  if call('PEXPIRE', hash, life, 'GT') == 0 then
    call('PEXPIRE', hash, life, 'NX')
  end
end

function cache.ScrubCache(step)
  local hash = key('cache:', step.part)
  local fields = call('HGETALL', hash)
  for i = 1, #fields, 2 do
    if fields[i + 1]:find('"h":', 1, true) then
      call('HDEL', hash, fields[i])
    end
  end
  return step.part + 1 < LIMIT.CACHE_HASHES
end

-- The index gives way before jobs have to: it would otherwise keep a Redis full for weeks.
function cache.sweep()
  local yields = (server.memory_share()) >= 0.7
  if yields ~= (meta.get('cache_yields') ~= nil) then
    meta.set('cache_yields', yields and 1 or nil)
  end
  local hash, cursor = meta.number('cache_shard') or 0, '0'
  if yields then
    for _ = 1, HASHES_DROPPED_AT_ONCE do
      hash = (hash + 1) % LIMIT.CACHE_HASHES
      call('UNLINK', key('cache:', hash))
    end
  else
    local scan = call('HSCAN', key('cache:', hash), meta.get('cache_cursor') or '0', 'COUNT', LIMIT.CHUNK)
    for i = 1, #scan[2], 2 do
      if cmsgpack.unpack(scan[2][i + 1])[1] <= now then
        call('HDEL', key('cache:', hash), scan[2][i])
      end
    end
    cursor = scan[1]
    hash = (hash + (cursor == '0' and 1 or 0)) % LIMIT.CACHE_HASHES
  end
  meta.set('cache_shard', hash)
  meta.set('cache_cursor', cursor)
end

return cache
