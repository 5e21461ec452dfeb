-- What the script must know of the Redis server itself. An ACL may forbid INFO.

local context = require('context')
local meta = require('meta')

local now = context.now
local server = {}

local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

-- Redis may have lost writes, and among them orders.
function server.start_epoch()
  meta.set('restarted', now)
  meta.set('restored', nil)
end

local has_checked = false

-- Asked inside the script, because a proxy may follow a failover without telling anyone.
function server.notice_restart()
  if has_checked then
    return
  end
  has_checked = true
  local run_id = info('server'):match('run_id:(%x+)')
  if run_id and run_id ~= meta.get('run_id') then
    if meta.get('run_id') then
      server.start_epoch()
    end
    meta.set('run_id', run_id)
  end
end

-- When Redis last restarted. What was written before then may have been lost.
function server.epoch()
  server.notice_restart()
  return meta.number('restarted') or 0
end

-- The shard's identity. One that comes back empty gets another.
function server.born()
  if not meta.get('born') then
    meta.set('born', now)
  end
  return meta.number('born')
end

-- Whether it has caught up with the store's log of orders in this epoch.
function server.has_orders()
  if meta.get('restored') then
    server.notice_restart()
  end
  return meta.get('restored') ~= nil
end

-- Slots granted just before a restart may have been lost, so none is granted until they are over.
function server.held_until(timeout)
  server.notice_restart()
  local held_until, restarted = meta.number('held_until') or 0, meta.number('restarted')
  if restarted and restarted + timeout > math.max(held_until, now) then
    held_until = restarted + timeout
    meta.set('held_until', held_until)
  end
  return held_until
end

-- The share of `maxmemory` that is in use, and that limit. Both are 0 if there is none.
function server.memory_share()
  local memory = info('memory')
  -- Redis holds its buffers for replicas and the append-only file against no limit.
  local used = (memory:match('used_memory:(%d+)') or 0) - (memory:match('mem_not_counted_for_evict:(%d+)') or 0)
  local limit = tonumber(memory:match('\nmaxmemory:(%d+)'))
  return limit and limit > 0 and used / limit or 0, limit or 0
end

function server.memory_is_short()
  return (server.memory_share()) >= 0.8
end

function server.ReadDurability()
  local policy = info('memory'):match('maxmemory_policy:(%S+)')
  return policy and {
    eviction_policy = policy,
    has_append_only_file = info('persistence'):match('aof_enabled:1') ~= nil,
    replicas = tonumber(info('replication'):match('connected_slaves:(%d+)')) or 0,
  }
end

return server
