-- A route is the way of a job's requests to one origin: who pays, and the gates that they pass. A batch names each
-- route once, and its permits' steps give the number.

local cells = require('cells')
local gates = require('gates')
local jobs = require('jobs')
local sites = require('sites')

local routes, found = {}, {}
local fields

-- `list` has five values for each: a job, the domain that pays, an origin, that origin's own domain, and a guest.
function routes.name(list)
  fields = list
  for at = 1, #list, 5 do
    cells.want('job:', list[at])
    cells.want('gate:', list[at + 1])
  end
  for at = 1, #list, 5 do
    sites.want(list[at + 3], list[at + 2])
  end
end

local function find(number)
  local job_id, domain, origin, origins_domain, guest = unpack(fields, 5 * number - 4, 5 * number)
  local job, site = jobs.find(job_id) or jobs.guest(job_id, guest), sites.get(origins_domain, origin)
  found[number] = {
    job_id = job_id, job = job, domain = domain, origin = origin, origins_domain = origins_domain, site = site,
    gates = gates.of_request(job, domain, origin, site), last_was_usual = false,
  }
  return found[number]
end

-- A batch runs its permits' steps in a row, so only those can change what a route has.
function routes.get(number)
  return found[number] or find(number)
end

return routes
