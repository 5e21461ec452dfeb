-- What the script must know of the Redis server itself. An ACL may forbid INFO.

local function server_info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

-- Asked inside the script because a proxy may follow a failover without telling anyone.
local restart_checked = false

local function notice_restart()
  if restart_checked then
    return
  end
  restart_checked = true
  local run_id = server_info('server'):match('run_id:(%x+)')
  if run_id and run_id ~= meta.run_id then
    if meta.run_id then
      set_meta('restarted', now)
    end
    set_meta('run_id', run_id)
  end
end

local function epoch()
  notice_restart()
  return tonumber(meta.restarted) or 0
end

-- Slots granted just before a restart may have been lost, so none is granted until they are over.
local function restart_hold(timeout)
  notice_restart()
  local held_until = tonumber(meta.held_until) or 0
  if meta.restarted and meta.restarted + timeout > max(held_until, now) then
    held_until = meta.restarted + timeout
    set_meta('held_until', held_until)
  end
  return held_until
end

-- The share of `maxmemory` that is in use, or 0 if there is no limit.
local function memory_share()
  local memory = server_info('memory')
  local used, limit = memory:match('used_memory:(%d+)'), tonumber(memory:match('\nmaxmemory:(%d+)'))
  return limit and limit > 0 and used / limit or 0
end

local function memory_is_short()
  return memory_share() >= 0.8
end
