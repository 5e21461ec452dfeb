-- When a job's links have to wait, and when they are dropped.
--
--   meta.full      Redis is short of memory, and a job with this many bytes of marks takes no more links
--   meta.brimming  since when it has been nearly full

local context = require('context')
local meta = require('meta')
local window = require('window')

local now = context.now
local MARK_BYTES = 20
local pressure = {}

function pressure.note_memory(share, limit)
  local room_for_marks = share >= 0.8 and math.floor(limit / 10 / context.shards) or nil
  if room_for_marks ~= meta.number('full') then
    meta.set('full', room_for_marks)
  end
  if (share >= 0.95) ~= (meta.get('brimming') ~= nil) then
    meta.set('brimming', share >= 0.95 and now or nil)
  end
end

-- Marks cannot spill, and only a job's end frees them. Many small jobs can fill Redis as one large one can.
function pressure.drops_links(job)
  return meta.get('full') ~= nil and ((job.marks or job.counts.accepted) * MARK_BYTES >= meta.number('full')
    or now - (meta.number('brimming') or now) >= LIMIT.BRIMMING)
end

-- Whether links from other shards must wait: for memory, the store or `max_pages`.
function pressure.delays_parcels(job)
  return not job.out_of_time and (window.is_flooded(job) or (job.held or 0) >= LIMIT.HELD_LINKS
    or (meta.get('brimming') ~= nil and not pressure.drops_links(job)))
end

local function has_full_outbox(job)
  return not job.out_of_time and (job.outbox_bytes or 0) >= LIMIT.OUTBOX_BYTES
end

function pressure.delays_links(job)
  return has_full_outbox(job) or pressure.delays_parcels(job)
end

function pressure.has_piled_records(job)
  return job.counts.settled - job.counts.archived >= LIMIT.UNARCHIVED
end

-- Whether the job gets no tickets, since its records or the links of its pages could go nowhere. A list's
-- pages have no links, and fetching them frees memory.
function pressure.delays_tickets(job)
  return pressure.has_piled_records(job) or has_full_outbox(job)
    or (job.rules.follows_links and pressure.delays_parcels(job))
end

return pressure
