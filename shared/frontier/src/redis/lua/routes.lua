-- A route is the way of a job's requests to one origin: who pays, and the gates that they pass. A batch names each
-- route once, and its permits' steps give the number.

local cells = require('cells')
local gates = require('gates')
local jobs = require('jobs')
local sites = require('sites')

local routes, found = {}, {}
local fields

-- `list` has a job, a domain, an origin and a guest for each. The first `released` of them have a `Release`.
function routes.name(list, released)
  fields = list
  for at = 1, #list, 4 do
    cells.want('job:', list[at])
    cells.want('gate:', list[at + 1])
    cells.want('site:', list[at + 2])
    if at < 4 * released then
      cells.want('answers:', list[at + 2])
    end
  end
end

local function find(number)
  local job_id, domain, origin, guest = unpack(fields, 4 * number - 3, 4 * number)
  local job, site = jobs.find(job_id) or jobs.guest(job_id, guest), sites.get(origin)
  found[number] = {
    job_id = job_id, job = job, domain = domain, origin = origin, site = site,
    gates = gates.of_request(job, domain, origin, site), last_was_usual = false,
  }
  return found[number]
end

-- A batch runs its permits' steps in a row, so only those can change what a route has.
function routes.get(number)
  return found[number] or find(number)
end

return routes
