-- The cache index: hashes `cache:<shard>` of packed {expiry, entry}. Redis 7.0 cannot expire a field,
-- so sweeps do that, and a shard outlasts its last entry by a little.

local SHARDS_DROPPED_AT_ONCE = 32

local function cache_shard(name)
  local a, b, c = name:byte(1, 3)
  return key('cache:' .. (a * 961 + b * 31 + c) % LIMIT.CACHE_SHARDS)
end

local function read_cache(name)
  local packed = name and call('HGET', cache_shard(name), name)
  local item = packed and unpack_value(packed)
  return item and item[1] > now and item[2] or nil
end

local function change_cache(change)
  local shard, expires = cache_shard(change.key), min(NEVER, now + change.life)
  if not change.entry or meta.cache_yields then
    call('HDEL', shard, change.key)
    return
  end
  call('HSET', shard, change.key, pack({ expires, change.entry }))
  local life = milliseconds_until(expires + LIMIT.IDLE)
  if call('PEXPIRE', shard, life, 'GT') == 0 then
    call('PEXPIRE', shard, life, 'NX')
  end
end

function steps.ReadCache(step)
  return read_cache(step.key)
end

steps.CacheChange = change_cache

-- The index gives way before jobs have to: it would otherwise keep a Redis full for weeks.
local function sweep_cache()
  local yields = memory_share() >= 0.7
  if yields ~= (meta.cache_yields ~= nil) then
    set_meta('cache_yields', yields and 1 or nil)
  end
  local shard, cursor = tonumber(meta.cache_shard) or 0, '0'
  if yields then
    for _ = 1, SHARDS_DROPPED_AT_ONCE do
      shard = (shard + 1) % LIMIT.CACHE_SHARDS
      call('UNLINK', key('cache:' .. shard))
    end
  else
    local scan = call('HSCAN', key('cache:' .. shard), meta.cache_cursor or '0', 'COUNT', LIMIT.CHUNK)
    for i = 1, #scan[2], 2 do
      if unpack_value(scan[2][i + 1])[1] <= now then
        call('HDEL', key('cache:' .. shard), scan[2][i])
      end
    end
    cursor = scan[1]
    shard = (shard + (cursor == '0' and 1 or 0)) % LIMIT.CACHE_SHARDS
  end
  set_meta('cache_shard', shard)
  set_meta('cache_cursor', cursor)
end
