-- The URLs that a job has seen.
--
-- Its first marks are in the set `job:<id>:seen`, where one command looks up many, and each costs 72 bytes.
-- The rest are binary fields of the small hashes `job:<id>:seen:<number>`, at 20 bytes each. There are
-- `job.buckets` of those, which split one at a time as they fill (linear hashing).

local context = require('context')

local call, job_key, digits = redis.call, context.job_key, context.digits
local FIRST_BUCKETS, IN_A_BUCKET = 256, 48
local marks, value_of = {}, nil

local function base_64_values()
  local alphabet, values = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/', {}
  for i = 1, #alphabet do
    values[alphabet:byte(i)] = i - 1
  end
  return values
end

-- Of four characters.
local function number_at(mark, at)
  local a, b, c, d = mark:byte(at, at + 3)
  return ((value_of[a] * 64 + value_of[b]) * 64 + value_of[c]) * 64 + value_of[d]
end

-- The greatest power of two that is not above `count`.
local function round_down(count)
  return 2 ^ (select(2, math.frexp(count)) - 1)
end

-- A mark's hash and its field there.
local function locate(job, mark)
  value_of = value_of or base_64_values()
  local last, level = number_at(mark, 13), round_down(job.buckets)
  local bucket = last % (2 * level)
  return job_key(job.id, 'seen:', digits(bucket < job.buckets and bucket or bucket - level)),
    struct.pack('>I3I3I3I3', number_at(mark, 1), number_at(mark, 5), number_at(mark, 9), last)
end

local function split_next(job)
  local new, level = job.buckets, round_down(job.buckets)
  local old, moved, fields = job_key(job.id, 'seen:', digits(new - level)), {}, {}
  for _, field in ipairs(call('HKEYS', old)) do
    if struct.unpack('>I3', field, 10) % (2 * level) == new then
      local count = #moved
      moved[count + 1], fields[2 * count + 1], fields[2 * count + 2] = field, field, ''
    end
  end
  if moved[1] then
    call('HSET', job_key(job.id, 'seen:', digits(new)), unpack(fields))
    call('HDEL', old, unpack(moved))
  end
  job.buckets = new + 1
end

-- For each, 1 if the job has seen it, and otherwise 0.
function marks.look_up(job, list)
  local seen = call('SMISMEMBER', job_key(job.id, 'seen'), unpack(list))
  for i = 1, job.buckets and #list or 0 do
    if seen[i] == 0 then
      seen[i] = call('HEXISTS', locate(job, list[i]))
    end
  end
  return seen
end

-- Offers `take` the position of each that is new, and remembers those that it takes.
function marks.add_new(job, list, take)
  local set, taken, is_taken = job_key(job.id, 'seen'), {}, {}
  local count = job.marks or job.counts.accepted
  for i, was_seen in ipairs(call('SMISMEMBER', set, unpack(list))) do
    local mark = list[i]
    if was_seen == 0 and job.buckets then
      local bucket, field = locate(job, mark)
      if call('HSETNX', bucket, field, '') == 1 then
        if take(i) then count = count + 1 else call('HDEL', bucket, field) end
      end
    elseif was_seen == 0 and not is_taken[mark] and take(i) then
      is_taken[mark], taken[#taken + 1] = true, mark
    end
  end
  job.marks = count + (taken[1] and call('SADD', set, unpack(taken)) or 0)
  if not job.buckets and job.marks >= LIMIT.PLAIN_MARKS then
    job.buckets, job.plain_marks = FIRST_BUCKETS, job.marks
  end
  while job.buckets and job.marks - job.plain_marks > IN_A_BUCKET * job.buckets do
    split_next(job)
  end
end

-- Removes some, and returns whether they have all gone.
function marks.remove_some(job)
  local keys = { job_key(job.id, 'seen') }
  while (job.buckets or 0) > 0 and #keys < 5 * LIMIT.CHUNK do
    job.buckets = job.buckets - 1
    keys[#keys + 1] = job_key(job.id, 'seen:', digits(job.buckets))
  end
  call('UNLINK', unpack(keys))
  job.buckets = (job.buckets or 0) > 0 and job.buckets or nil
  return not job.buckets
end

return marks
