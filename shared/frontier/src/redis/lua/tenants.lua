-- What is known of tenants. A tenant is a key's name or a token's subject.
--
--   keys, key_names  each key's record, and their names in order
--   tiers            those of the newest live scheduler that serves the API
--   jobs:<tenant>    its jobs that have not been retired; the score is 1 once one has ended

local context = require('context')

local call, key = redis.call, context.key
local tenants, read = {}, { keys = {}, tiers = {} }

local function read_once(hash, field)
  if read[hash][field] == nil then
    local packed = call('HGET', key(hash), field)
    read[hash][field] = packed and cmsgpack.unpack(packed)
  end
  return read[hash][field] or nil
end

function tenants.key(name)
  return read_once('keys', name)
end

function tenants.save_key(record)
  read.keys[record.name] = record
  call('HSET', key('keys'), record.name, cmsgpack.pack(record))
end

function tenants.tier(name)
  return read_once('tiers', name)
end

function tenants.replace_tiers(tiers)
  call('DEL', key('tiers'))
  read.tiers = {}
  for name, tier in pairs(tiers) do
    call('HSET', key('tiers'), name, cmsgpack.pack(tier))
  end
end

function tenants.unfinished_jobs(tenant)
  return call('ZCOUNT', key('jobs:', tenant), 0, 0)
end

return tenants
