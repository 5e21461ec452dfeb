-- Brings the next look at a domain forward.

local context = require('context')
local gates = require('gates')

local call, now, key = redis.call, context.now, context.key
local wake, woken, looks = {}, {}, {}

-- Something that the domain, the job or the origin waited for may have happened. If it `is_routine`, as the
-- end of a healthy origin's request or ticket is, a look is in vain until the domain's bucket has room.
function wake.domain(domain, job_id, origin, is_routine)
  local name, later = domain .. (job_id or '') .. origin, nil
  if woken[name] then
    return
  end
  local gate = gates.of_domain(domain)
  local has_woken = (gate.state.sleeps_until or 0) > now
    and call('ZADD', key('naps:', domain), 'XX', 'LT', 'CH', now, job_id or origin, now, origin) > 0
  if is_routine and not has_woken and not gate.state.trouble then
    later = select(2, gates.room_in_bucket(gate))
  end
  looks[#looks + 1], looks[#looks + 2] = context.digits(later or now), domain
  woken[name] = not later
end

-- Whatever reads `ready` calls this first. Until then, once in a batch is enough for each domain.
function wake.write()
  -- A scheduler knows of the looks that were planned already.
  if looks[1] and call('ZADD', key('ready'), 'XX', 'LT', 'CH', unpack(looks)) > 0 then
    context.wakes.tickets = true
  end
  woken, looks = {}, {}
end

context.on_finish(wake.write)

return wake
