-- A job's jar. `job:<id>:cookies` has each domain's, as a packed list of {name, cookie}, the newest last.

local context = require('context')
local jobs = require('jobs')

local call, job_key = redis.call, context.job_key
local cookies = {}

local function read(step)
  local packed = call('HGET', job_key(step.job, 'cookies'), step.domain)
  return packed and cmsgpack.unpack(packed)
end

function cookies.ReadCookies(step)
  local list = read(step) or {}
  for i, entry in ipairs(list) do
    list[i] = entry[2]
  end
  return list
end

-- Returns the bytes that it frees.
local function remove(jar, domain)
  local bytes = call('HSTRLEN', jar, domain)
  call('HDEL', jar, domain)
  return bytes
end

function cookies.SaveCookies(step)
  local job = jobs.find(step.job)
  if jobs.has_ended(job) then
    return
  end
  local all, kept, is_named, bytes = read(step) or {}, {}, {}, 0
  for _, new in ipairs(step.cookies) do
    all[#all + 1] = { new.name, new.cookie }
  end
  for i = #all, 1, -1 do
    local name, cookie = unpack(all[i])
    if not is_named[name] then
      is_named[name], bytes = true, bytes + #cookie
      if bytes <= LIMIT.JAR_BYTES then
        table.insert(kept, 1, all[i])
      end
    end
  end
  local jar, packed = job_key(job.id, 'cookies'), cmsgpack.pack(kept)
  job.jar_bytes = (job.jar_bytes or 0) + #packed - remove(jar, step.domain)
  while job.jar_bytes > LIMIT.ALL_JAR_BYTES and call('EXISTS', jar) == 1 do
    job.jar_bytes = job.jar_bytes - remove(jar, call('HRANDFIELD', jar))
  end
  call('HSET', jar, step.domain, packed)
  jobs.save(job)
end

return cookies
