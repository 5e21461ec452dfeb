-- The cache index: hashes `cache:<shard>` of packed {expiry, entry}. Redis 7.0 cannot expire a field,
-- so sweeps do that, and a shard outlasts its last entry by a little.

local context = require('context')
local meta = require('meta')
local server = require('server')

local call, now, key = redis.call, context.now, context.key
local SHARDS_DROPPED_AT_ONCE = 32
local cache = {}

local function shard_of(name)
  local a, b, c = name:byte(1, 3)
  return key('cache:' .. (a * 961 + b * 31 + c) % LIMIT.CACHE_SHARDS)
end

function cache.read(name)
  local packed = name and call('HGET', shard_of(name), name)
  local item = packed and cmsgpack.unpack(packed)
  return item and item[1] > now and item[2] or nil
end

function cache.ReadCache(step)
  return cache.read(step.key)
end

function cache.CacheChange(change)
  local shard, expires = shard_of(change.key), math.min(NEVER, now + change.life)
  if not change.entry or meta.get('cache_yields') then
    call('HDEL', shard, change.key)
    return
  end
  call('HSET', shard, change.key, cmsgpack.pack({ expires, change.entry }))
  local life = context.milliseconds_until(expires + LIMIT.IDLE)
  if call('PEXPIRE', shard, life, 'GT') == 0 then
    call('PEXPIRE', shard, life, 'NX')
  end
end

-- The index gives way before jobs have to: it would otherwise keep a Redis full for weeks.
function cache.sweep()
  local yields = server.memory_share() >= 0.7
  if yields ~= (meta.get('cache_yields') ~= nil) then
    meta.set('cache_yields', yields and 1 or nil)
  end
  local shard, cursor = meta.number('cache_shard') or 0, '0'
  if yields then
    for _ = 1, SHARDS_DROPPED_AT_ONCE do
      shard = (shard + 1) % LIMIT.CACHE_SHARDS
      call('UNLINK', key('cache:' .. shard))
    end
  else
    local scan = call('HSCAN', key('cache:' .. shard), meta.get('cache_cursor') or '0', 'COUNT', LIMIT.CHUNK)
    for i = 1, #scan[2], 2 do
      if cmsgpack.unpack(scan[2][i + 1])[1] <= now then
        call('HDEL', key('cache:' .. shard), scan[2][i])
      end
    end
    cursor = scan[1]
    shard = (shard + (cursor == '0' and 1 or 0)) % LIMIT.CACHE_SHARDS
  end
  meta.set('cache_shard', shard)
  meta.set('cache_cursor', cursor)
end

return cache
