-- Links on their way to another shard. Either shard may lose its last writes, so the source keeps a parcel
-- until the target has had it for longer than any write can be lost.
--
-- `job:<id>:outbox:<shard>` is a list of numbered parcels, and the cell `job:<id>:mail` has:
--
--   to    for each target: the number of its list's `first`, and the `sent` that it last showed, in which `epoch`
--   from  for each source: it has all parcels below `upto` of that one's `epoch`, and those below `safe` for good

local admission = require('admission')
local cells = require('cells')
local chores = require('chores')
local context = require('context')
local jobs = require('jobs')
local pressure = require('pressure')
local server = require('server')

local call, now, job_key = redis.call, context.now, context.job_key
local PARCELS_AT_ONCE, TRIMMED_AT_ONCE = 100, 500
local mail = {}

local function cell_id(job)
  return job.id .. ':mail'
end

-- A table's keys must be text, or it would be packed as a list.
local function box(job, direction, shard)
  local cell, name = cells.get('job:', cell_id(job)), tostring(shard)
  cell[direction] = cell[direction] or {}
  cell[direction][name] = cell[direction][name] or (direction == 'to' and { first = 0 } or { upto = 0 })
  cells.put('job:', cell_id(job), cell)
  return cell[direction][name]
end

local function list_of(job, shard)
  return job_key(job.id, 'outbox:', shard)
end

-- After a restart the numbers may have been given out again.
local function sent_of(outbox)
  return outbox.epoch == server.epoch() and math.max(outbox.sent, outbox.first) or outbox.first
end

function mail.post(job, parcels)
  for _, parcel in ipairs(parcels) do
    job.outbox_bytes = (job.outbox_bytes or 0) + #parcel[2]
    if call('RPUSH', list_of(job, parcel[1]), parcel[2]) == 1 then
      box(job, 'to', parcel[1])
    end
  end
  chores.note('Shards', job)
end

function mail.boxes(job)
  local cell, outboxes, inboxes = cells.get('job:', cell_id(job)), {}, {}
  for shard, outbox in pairs(cell.to or {}) do
    outboxes[#outboxes + 1] = {
      shard = tonumber(shard), first = outbox.first, sent = sent_of(outbox), heard_at = outbox.heard_at or 0,
      ends = outbox.first + call('LLEN', list_of(job, shard)),
    }
  end
  for shard, inbox in pairs(cell.from or {}) do
    inboxes[#inboxes + 1] = { shard = tonumber(shard), epoch = inbox.epoch, upto = inbox.upto }
  end
  return outboxes, inboxes
end

-- By their shards.
function mail.outboxes(job)
  return cells.get('job:', cell_id(job)).to or {}
end

function mail.remove(job)
  for shard in pairs(mail.outboxes(job)) do
    call('UNLINK', list_of(job, shard))
  end
  cells.remove('job:', cell_id(job))
end

local function open_part(step)
  local job = jobs.find(step.job)
  return not jobs.has_ended(job) and job.created == step.created and job or nil
end

function mail.ReadOutbox(step)
  local job = open_part(step)
  local outbox = job and mail.outboxes(job)[tostring(step.target)]
  if not outbox then
    return nil
  end
  local from = sent_of(outbox)
  local at = from - outbox.first
  local parcels = call('LRANGE', list_of(job, step.target), at, at + PARCELS_AT_ONCE - 1)
  return { epoch = server.epoch(), first = outbox.first, from = from, parcels = parcels }
end

-- What it had at `marked_at` becomes safe.
local function ripen(inbox)
  if now - inbox.marked_at >= LIMIT.DURABLE then
    inbox.safe, inbox.marked, inbox.marked_at = inbox.marked, inbox.upto, now
  end
end

function mail.Deliver(step)
  local job = open_part(step)
  if not job then
    return nil
  end
  local inbox = box(job, 'from', step.source)
  if step.epoch < (inbox.epoch or 0) then
    return nil
  elseif inbox.upto < step.first then
    -- The source has dropped them, so this shard has come back with old data.
    job.stopped_by, inbox.epoch = 'data_lost', nil
    jobs.save(job)
  end
  if inbox.epoch ~= step.epoch then
    inbox.epoch, inbox.marked_at = step.epoch, now
    inbox.upto, inbox.marked, inbox.safe = step.first, step.first, step.first
  end
  if step.from <= inbox.upto and inbox.upto < step.upto and not pressure.delays_parcels(job) then
    for _, links in ipairs(step.links) do
      admission.admit(job, links)
    end
    inbox.upto = step.upto
  end
  ripen(inbox)
  return { upto = inbox.upto, safe = inbox.safe }
end

function mail.NoteDelivered(step)
  local job = open_part(step)
  if not job or step.epoch ~= server.epoch() then
    return
  end
  local outbox, list = box(job, 'to', step.target), list_of(job, step.target)
  outbox.sent, outbox.epoch, outbox.heard_at = step.receipt.upto, step.epoch, now
  local count = math.min(step.receipt.safe - outbox.first, TRIMMED_AT_ONCE)
  for _, parcel in ipairs(count > 0 and call('LPOP', list, count) or {}) do
    outbox.first, job.outbox_bytes = outbox.first + 1, job.outbox_bytes - #parcel
  end
  jobs.save(job)
end

return mail
