-- What every module needs: the batch's time, and the shard's keys.
--
-- KEYS[1] is "{tag}:meta". Every other key of the shard is derived from it and shares its hash tag.
-- Times are microseconds. Lua prints only 14 digits, so a time is never joined into a string.

local call, format = redis.call, string.format
local prefix = KEYS[1]:sub(1, -#'meta' - 1)

local now = tonumber(ARGV[4])
if not now then
  local time = call('TIME')
  now = time[1] * SECOND + time[2]
end

local context = {
  now = now,
  -- How many shards the caller takes to have domains. It is 0 while it does not know.
  shards = tonumber(ARGV[2]),
  -- With more than one, a job has its head in shard 0 and its parts in the others.
  has_heads = ARGV[3] == '0' and tonumber(ARGV[2]) > 1,
  is_part = ARGV[3] ~= '0',
  -- It ends the names of the shard's tickets.
  suffix = ARGV[3] == '0' and '' or '@' .. ARGV[3],
  -- Whether a scheduler should look for `tickets` and for `chores` when the batch is over.
  wakes = {},
}

-- A name comes in pieces, since each string that is made on the way costs as much as the key itself.
function context.key(name, of)
  return prefix .. name .. (of or '')
end

function context.job_key(id, part, of)
  return prefix .. 'job:' .. id .. ':' .. part .. (of or '')
end

local texts = {}

-- Redis would turn a number into text several times more slowly.
function context.digits(number)
  local text = texts[number]
  if not text then
    text = format('%d', number)
    texts[number] = text
  end
  return text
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
  for topic in pairs(context.wakes) do
    local wake = prefix .. 'wake:' .. topic
    if call('LLEN', wake) == 0 then
      call('RPUSH', wake, 1)
      call('PEXPIRE', wake, context.milliseconds_until(now + LIMIT.IDLE))
    end
  end
end

return context
