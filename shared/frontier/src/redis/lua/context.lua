-- What every module needs: the batch's time, and the namespace's keys.
--
-- KEYS[1] is "{namespace}:meta". Every other key is derived from it and shares its hash tag.
-- Times are microseconds. Lua prints only 14 digits, so a time is never joined into a string.

local call, format = redis.call, string.format
local prefix = KEYS[1]:sub(1, -#'meta' - 1)

local now = tonumber(ARGV[2])
if not now then
  local time = call('TIME')
  now = time[1] * SECOND + time[2]
end

local context = {
  now = now,
  -- Whether a scheduler should look for work when the batch is over.
  wakes_scheduler = false,
}

function context.key(name)
  return prefix .. name
end

function context.job_key(id, part)
  return prefix .. 'job:' .. id .. ':' .. part
end

-- Redis would turn a number into text several times more slowly.
function context.digits(number)
  return format('%d', number)
end

function context.milliseconds_until(time)
  return format('%d', time > now and (time - now + 999) / 1000 or 1)
end

-- The members of a sorted set whose time has come.
function context.due(set, count)
  return call('ZRANGEBYSCORE', set, '-inf', now, 'LIMIT', '0', count)
end

-- The lowest score of a sorted set, and its member.
function context.earliest(set)
  local first = call('ZRANGE', set, '0', '0', 'WITHSCORES')
  return tonumber(first[2]) or NEVER, first[1]
end

local writers = {}

-- For a module that gathers its writes until the batch ends.
function context.on_finish(write)
  writers[#writers + 1] = write
end

function context.finish()
  for _, write in ipairs(writers) do
    write()
  end
  local wake = prefix .. 'wake'
  if context.wakes_scheduler and call('LLEN', wake) == 0 then
    call('RPUSH', wake, 1)
    call('PEXPIRE', wake, context.milliseconds_until(now + LIMIT.IDLE))
  end
end

return context
