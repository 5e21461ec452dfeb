-- Why a domain or an origin gets no requests for now. `holds` has "<domain> <subject> <cause>", by its end.

local context = require('context')

local holds = {}

function holds.note(domain, subject, cause, ends)
  redis.call('ZADD', context.key('holds'), ends, domain .. ' ' .. subject .. ' ' .. cause)
end

function holds.remove(domain, subject, cause)
  redis.call('ZREM', context.key('holds'), domain .. ' ' .. subject .. ' ' .. cause)
end

-- `health` is a domain's gate or an origin's site.
function holds.of_trouble(health, subject)
  local cause = health.trouble and (health.probe and 'probe' or health.trouble.cause)
  return cause and { subject = subject, cause = cause, ends = health.paused_until or context.now }
end

return holds
