-- The fleet's copy of each robots.txt, in `robots:<origin>`, and the one ticket that fetches it.

local cells = require('cells')
local context = require('context')
local gates = require('gates')
local meta = require('meta')
local sites = require('sites')
local wake = require('wake')

local call, now, key = redis.call, context.now, context.key
local robots = {}

function robots.ReadRobots(step)
  local site = sites.get(step.domain, step.origin)
  local body = sites.knows_robots(site) and call('GET', key('robots:', step.origin))
  if body then
    return { Known = { body = body, expires = site.robots } }
  elseif site.scout ~= step.ticket and sites.has_ticket_out(site) then
    return 'BeingFetched'
  end
  site.scout, site.scout_until, site.robots = step.ticket, nil, nil
  sites.hear_from(site, step.ticket, 0)
  cells.keep(site, now + LIMIT.MEMORY)
  return { Fetch = site.robots_next and now < site.rests_until + LIMIT.IDLE and site.robots_next or '' }
end

local function save(step, site, done)
  local life = meta.get('full') and LIMIT.BRIEF_ROBOTS_LIFE or LIMIT.ROBOTS_LIFE
  site.robots, site.pace, site.robots_next, site.rests_until = now + life, done.pace, nil, nil
  cells.keep(site, site.robots)
  call('SET', key('robots:', step.origin), done.body, 'PX', context.milliseconds_until(site.robots))
  -- Only now, because a script that has removed something may go on writing at `maxmemory`.
  sites.favour(step.domain, step.origin)
  local gate = gates.of_crawl_delay(done.pace)
  if gate then
    -- The request for robots.txt counts too.
    gates.set_tokens(gate, math.min(0, gates.tokens_at(gate, now)), now)
  end
  wake.domain(step.domain, nil, step.origin)
end

function robots.SaveRobots(step)
  local site, progress = sites.get(step.domain, step.origin), step.progress
  local outdated_at = step.claimed + LIMIT.ROBOTS_LIFE
  if outdated_at <= now or outdated_at < (site.robots or 0) then
    return
  elseif progress.Done then
    save(step, site, progress.Done)
    return site.robots
  elseif progress.Redirected then
    site.robots_next, site.rests_until = progress.Redirected.next, now + progress.Redirected.rest
    cells.keep(site, site.rests_until)
  elseif progress.OtherPace then
    if not site.pace or progress.OtherPace.rate < site.pace.rate then
      site.pace = progress.OtherPace
      cells.keep(site, now)
    end
  elseif site.scout == progress.GivenUp then
    site.scout = nil
    cells.keep(site, now)
  end
end

return robots
