-- These files are joined in order into one script, which runs a batch of steps.
-- KEYS[1] is "{namespace}:meta"; every other key is derived from it and shares its hash tag.
-- Times are microseconds. Lua prints only 14 digits, so a time is never joined into a string.

local call, pack, unpack_value = redis.call, cmsgpack.pack, cmsgpack.unpack
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil
local SECOND, NEVER, NONE = 1000000, 2 ^ 52, {}
local prefix = KEYS[1]:sub(1, -#'meta' - 1)
local steps = {}

local now = tonumber(ARGV[2])
if not now then
  local time = call('TIME')
  now = time[1] * SECOND + time[2]
end

local function key(name)
  return prefix .. name
end

local function milliseconds_until(time)
  return max(1, ceil((time - now) / 1000))
end

local meta = {}
do
  local fields = call('HGETALL', KEYS[1])
  for i = 1, #fields, 2 do
    meta[fields[i]] = fields[i + 1]
  end
end

if tonumber(meta.format or FORMAT) > FORMAT then
  return redis.error_reply('MOSEYFORMAT ' .. meta.format)
end

local function set_meta(field, value)
  meta[field] = value
  if value then
    call('HSET', KEYS[1], 'format', FORMAT, field, value)
  else
    call('HDEL', KEYS[1], field)
  end
end

-- A cell is a small table under one key. It is read once and written once for the whole batch.
local cells, changed_cells = {}, {}

local function cell(name)
  local value = cells[name]
  if not value then
    local packed = call('GET', key(name))
    value = packed and unpack_value(packed)
    if not value or (value.expires and value.expires <= now) then
      value = {}
    end
    cells[name] = value
  end
  return value
end

-- Marks a cell as changed, and as needed until at least `time`.
local function keep(name, time)
  local value = cells[name]
  value.expires = max(value.expires or 0, time + LIMIT.IDLE)
  changed_cells[name] = value
end

local function write_cells()
  for name, value in pairs(changed_cells) do
    if value.expires then
      call('SET', key(name), pack(value), 'PX', milliseconds_until(value.expires))
    else
      call('SET', key(name), pack(value))
    end
  end
end

local function find_job(id)
  local job = cell('job:' .. id)
  return job.state and job or nil
end

local function save_job(job)
  changed_cells['job:' .. job.id] = job
end

local function job_key(id, part)
  return prefix .. 'job:' .. id .. ':' .. part
end

local function has_ended(job)
  return not job or job.state == 'done' or job.state == 'cancelled'
end

local function is_runnable(job)
  return job and job.state == 'running' and (job.sealed or not job.rules.follows_links)
end

local function due(name, count)
  return call('ZRANGEBYSCORE', name, '-inf', now, 'LIMIT', 0, count)
end

local function earliest(name)
  local first = call('ZRANGE', name, 0, 0, 'WITHSCORES')
  return tonumber(first[2]) or NEVER, first[1]
end

-- Whether a scheduler should look for work when the batch is over.
local stirred = false

-- `journal` is a list of packed entries, and `meta.journal` the number of its first.
local new_entries = {}

local function journal(domain, event)
  new_entries[#new_entries + 1] = pack({ at = now, domain = domain, event = event })
end

local function write_journal()
  if new_entries[1] then
    call('RPUSH', key('journal'), unpack(new_entries))
    call('PEXPIRE', key('journal'), milliseconds_until(now + LIMIT.JOURNAL_LIFE))
    new_entries = {}
  end
end
