-- An origin is the cell `site:<origin>`. While its robots.txt is unknown or it is on probes, it has
-- one ticket out at a time, which is its `scout`. Its `ease` is the throttle that spares it.
--
-- Most domains have one origin that gets nearly all of their requests. Its cell is inside the domain's gate.

local cells = require('cells')
local context = require('context')
local issued = require('issued')

local now = context.now
local sites = {}

local function inside_gate(domain, origin)
  local inner = cells.get('gate:', domain).inner
  return inner and inner.id == origin and inner
end

-- `domain` is the origin's own, whichever pays.
function sites.get(domain, origin)
  return inside_gate(domain, origin) or cells.get('site:', origin)
end

function sites.want(domain, origin)
  if not inside_gate(domain, origin) then
    cells.want('site:', origin)
  end
end

-- For an origin that is likely to get the domain's next requests.
function sites.favour(domain, origin)
  if not inside_gate(domain, origin) then
    cells.move_inside(cells.get('gate:', domain), 'site:', origin)
  end
end

function sites.note_speed(site, is_quick)
  if site.quick ~= (is_quick or nil) or (site.expires or 0) < now + LIMIT.IDLE then
    site.quick = is_quick or nil
    cells.keep(site, now)
  end
end

function sites.has_ticket_out(site)
  return site.scout ~= nil and ((site.scout_until or 0) > now or issued.is_out(site.scout))
end

-- Another shard's ticket, such as a rendered page's, counts as out for as long as it is heard from.
function sites.hear_from(site, ticket, busy_for)
  if site.scout == ticket and not issued.is_own(ticket) then
    site.scout_until = now + busy_for + LIMIT.SILENCE
    cells.keep(site, now + busy_for)
  end
end

function sites.knows_robots(site)
  return site.robots ~= nil and site.robots > now
end

function sites.throttle(site)
  return site.ease and site.ease_ends > now and site.ease or nil
end

return sites
