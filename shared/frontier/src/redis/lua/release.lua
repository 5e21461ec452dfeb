-- Frees a permit's slot, and applies what its answer says in the same step.

local answers = require('answers')
local cells = require('cells')
local context = require('context')
local gates = require('gates')
local health = require('health')
local jobs = require('jobs')
local journal = require('journal')
local packed = require('packed')
local routes = require('routes')
local sites = require('sites')
local wake = require('wake')

local HEALTHY = { domain = 'Healthy', origin = 'Healthy', answered = true, sample = {} }
local NO_NEWS = packed.struct(4) .. packed.FALSE .. packed.FALSE .. packed.NIL .. packed.NIL
local release = {}

local function free_slot(gate, permit, unspent)
  if gate.concurrency then
    gates.free_slot(gate, permit)
    gates.count_completion(gate)
  end
  if unspent and gate.rate and unspent == gate.state.spent then
    gates.set_tokens(gate, gate.state.tokens + 1, unspent)
  end
end

-- Returns whether a pause has begun.
local function judge(route, permit, report)
  local domain = route.domain
  local paused = health.judge(route.gates[1].state, permit, report.domain, domain, domain)
  return health.judge(route.site, permit, report.origin, domain, route.origin) or paused
end

-- `entry` is packed, for the journal. `took` is the sample's. A healthy answer to a page comes with no `report`.
function release.Release(route, permit, ticket, address, entry, is_quick, took, report)
  route, report = routes.get(route), report or HEALTHY
  journal.add_packed(entry)
  local job, domain, origin, site, passed = route.job, route.domain, route.origin, route.site, route.gates
  local state, paused, window = passed[1].state, false, nil
  local is_usual = report == HEALTHY and not health.is_in_doubt(state) and not health.is_in_doubt(site)
  if gates.has_slot(passed[1], permit) then
    for i = 1, #passed do
      free_slot(passed[i], permit, report.unspent)
    end
    if address and not context.is_part then
      free_slot(gates.of_address(address), permit, report.unspent)
    end
    if is_quick ~= nil then
      sites.note_speed(site, is_quick)
    end
    window = report.sample and answers.add_sample(domain, origin, site, report.sample, took)
    if window then
      sites.favour(route.origins_domain, origin)
    end
    paused = not is_usual and judge(route, permit, report)
    sites.hear_from(site, ticket, 0)
    -- The usual answers of one batch all say the same.
    if not (is_usual and route.last_was_usual) then
      if report.answered and job and job.state and not jobs.has_ended(job) then
        answers.note_for_job(route)
      end
      wake.domain(domain, route.job_id, origin, not site.trouble)
      route.last_was_usual = is_usual
    end
  end
  if route.job_id == 'external' and job then
    local leases = require('leases')
    leases.remove('loans:' .. job.rules.tenant .. ' ' .. domain, permit)
  end
  if report.retry_after and report.domain.Failed then
    paused = health.obey_refusal(domain, permit, report.domain.Failed, report.retry_after) or paused
  end
  if not is_usual then
    gates.refresh(passed[1], domain)
  end
  local troubled, pool = state.trouble ~= nil or site.trouble ~= nil, gates.pool_elsewhere(domain)
  if troubled or paused or window or pool then
    return cmsgpack.pack({ troubled = troubled, paused = paused, strain = window, pool = pool })
  end
  return NO_NEWS
end

function release.ProbeNow(step)
  local domain = step.domain
  local of_origin = health.shorten_pause(sites.get(step.domain, step.origin), domain, step.origin)
  if step.despite_refusals and health.shorten_pause(cells.get('gate:', domain), domain, domain) or of_origin then
    wake.domain(domain, nil, step.origin)
  end
end

function release.JudgeOrigin(step)
  local site = sites.get(step.domain, step.origin)
  if step.verdict then
    health.start_probe(site, step.permit, context.now, step.domain, step.origin)
    health.judge(site, step.permit, step.verdict, step.domain, step.origin)
    wake.domain(step.domain, nil, step.origin)
  end
  return site.trouble
end

return release
