-- Brings the next look at a domain forward.

local context = require('context')
local gates = require('gates')
local sites = require('sites')

local call, now, key = redis.call, context.now, context.key
local wake, woken = {}, {}

-- Something that the domain, the job or the origin waited for may have happened. After a request or a
-- ticket has ended, a look is still in vain until the domain's bucket has room.
function wake.domain(domain, job_id, origin, has_ended_one)
  local name, later = domain .. (job_id or '') .. origin, nil
  if woken[name] then
    return
  end
  local sleepers = call('ZADD', key('naps:' .. domain), 'XX', 'LT', 'CH', now, job_id or origin, now, origin)
  local gate = has_ended_one and sleepers == 0 and not sites.get(origin).trouble and gates.of_domain(domain)
  if gate and not gate.probing then
    later = select(2, gates.room_in_bucket(gate))
  end
  call('ZADD', key('ready'), 'XX', 'LT', later or now, domain)
  woken[name], context.wakes_scheduler = not later, true
end

-- Once in a batch is enough for each, until a dispatch has looked.
function wake.reset()
  woken = {}
end

return wake
