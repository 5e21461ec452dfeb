-- Reads the URLs that a job never got to. Those without a queue are in the hash `job:<id>:left`: the tickets that
-- came back after it was cancelled, and the links that came after its time was up.

local context = require('context')
local issued = require('issued')
local jobs = require('jobs')
local mail = require('mail')
local queues = require('queues')

local call, job_key = redis.call, context.job_key
local leftovers, read = {}, {}

local function add(list, item)
  list[#list + 1] = item
end

local function go_to(found, kind, name, cursor)
  add(found.places, { kind = kind, name = name or '', cursor = cursor or '0' })
end

-- Also returns whether they are the last.
local function scan(found, place, command, key)
  local reply = call(command, key, place.cursor, 'COUNT', LIMIT.CHUNK)
  if reply[1] ~= '0' then
    go_to(found, place.kind, place.name, reply[1])
  end
  return reply[2], reply[1] == '0'
end

local function range(found, place, key)
  local from = tonumber(place.cursor)
  local items = call('LRANGE', key, from, from + LIMIT.CHUNK - 1)
  if #items == LIMIT.CHUNK then
    go_to(found, place.kind, place.name, context.digits(from + #items))
  end
  return items
end

-- They come first, since each moves to `left` in the end.
function read.tickets(found, job, place)
  issued.write()
  local fields, is_last = scan(found, place, 'HSCAN', issued.URLS)
  for i = 2, #fields, 2 do
    local url = issued.unpack(fields[i])
    add(found.tasks, url.job == job.id and url.task or nil)
  end
  if not is_last then
    return
  end
  for _, kind in ipairs({ 'left', 'domains', 'parked', 'held' }) do
    go_to(found, kind)
  end
  go_to(found, 'queue', 'overflow')
  for _, cause in ipairs(call('SMEMBERS', job_key(job.id, 'causes'))) do
    go_to(found, 'retries', cause)
  end
  for shard in pairs(mail.outboxes(job)) do
    go_to(found, 'outbox', shard)
  end
end

function read.left(found, job, place)
  local fields = scan(found, place, 'HSCAN', job_key(job.id, 'left'))
  for i = 2, #fields, 2 do
    add(found.tasks, fields[i])
  end
end

function read.domains(found, job, place)
  local fields = scan(found, place, 'HSCAN', job_key(job.id, 'domains'))
  for i = 1, #fields, 2 do
    for _, queue in ipairs(call('ZRANGE', job_key(job.id, 'lines:', fields[i]), 0, -1)) do
      go_to(found, 'queue', 'line:' .. queue)
    end
  end
end

function read.parked(found, job, place)
  for _, queue in ipairs((scan(found, place, 'SSCAN', job_key(job.id, 'parked')))) do
    go_to(found, 'queue', 'line:' .. queue)
  end
end

-- The caller reads the job's segments whole, so pointers are passed over.
function read.queue(found, job, place)
  for _, item in ipairs(range(found, place, job_key(job.id, place.name))) do
    add(found.tasks, not queues.is_pointer(item) and queues.read_item(item) or nil)
  end
end

function read.held(found, job, place)
  for _, packed in ipairs(range(found, place, job_key(job.id, 'held'))) do
    add(found.tasks, (queues.read_item(cmsgpack.unpack(packed)[2])))
  end
end

function read.retries(found, job, place)
  local fields = scan(found, place, 'ZSCAN', job_key(job.id, 'retries:', place.name))
  for i = 1, #fields, 2 do
    add(found.tasks, cmsgpack.unpack(fields[i])[5])
  end
end

function read.outbox(found, job, place)
  found.parcels = range(found, place, job_key(job.id, 'outbox:', place.name))
end

function leftovers.ReadLeftovers(step)
  local job, found = jobs.find(step.job), { tasks = {}, parcels = {}, places = {} }
  if job and job.created == step.created and not job.expires then
    local place = step.place or { kind = job.state == 'cancelled' and 'tickets' or 'left', cursor = '0' }
    if not step.place and place.kind == 'left' then
      go_to(found, 'held')
    end
    read[place.kind](found, job, place)
  end
  return found
end

return leftovers
