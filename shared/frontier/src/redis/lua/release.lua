-- Frees a permit's slot, and applies what its answer says in the same step.

local answers = require('answers')
local cells = require('cells')
local context = require('context')
local gates = require('gates')
local health = require('health')
local jobs = require('jobs')
local journal = require('journal')
local sites = require('sites')
local wake = require('wake')

local HEALTHY = { domain = 'Healthy', origin = 'Healthy', answered = true, sample = {} }
local NO_NEWS = cmsgpack.pack({ troubled = false, paused = false })
local release = {}

local function free_slots(passed, permit, unspent)
  for i = 1, #passed do
    local gate = passed[i]
    if gate.concurrency then
      gates.free_slot(gate, permit)
      gates.count_completion(gate)
    end
    if unspent and gate.rate and unspent == gate.state.spent then
      gates.set_tokens(gate, gate.state.tokens + 1, unspent)
    end
  end
end

-- `answer` is packed, for the journal. `took` is the sample's. A healthy answer to a page comes with no `report`.
function release.Release(permit, job_id, ticket, domain, origin, address, answer, is_quick, took, report, guest)
  report = report or HEALTHY
  journal.add_release(domain, permit, answer)
  local job, site, paused, window = jobs.find(job_id), sites.get(origin), false, nil
  local passed = gates.of_request(job or jobs.guest(job_id, guest), domain, origin, site)
  local own = passed[1]
  if gates.has_slot(own, permit) then
    passed[#passed + 1] = address and not context.is_part and gates.of_address(address) or nil
    free_slots(passed, permit, report.unspent)
    if is_quick ~= nil then
      sites.note_speed(origin, site, is_quick)
    end
    if report.sample then
      window = answers.add_sample(domain, origin, site, report.sample, took)
    end
    if report ~= HEALTHY or health.is_in_doubt(own.state) or health.is_in_doubt(site) then
      paused = health.judge(own.cell, permit, report.domain, domain, domain)
      paused = health.judge('site:' .. origin, permit, report.origin, domain, origin) or paused
    end
    if report.answered and not jobs.has_ended(job) then
      answers.note_for_job(job, domain, origin)
    end
    sites.hear_from(origin, ticket, 0)
    wake.domain(domain, job_id, origin, true)
  end
  if job_id == 'external' and guest then
    local leases = require('leases')
    leases.remove('loans:' .. guest.tenant .. ' ' .. domain, permit)
  end
  if report.retry_after and report.domain.Failed then
    paused = health.obey_refusal(domain, permit, report.domain.Failed, report.retry_after) or paused
  end
  local troubled, pool = own.state.trouble ~= nil or site.trouble ~= nil, gates.pool_elsewhere(domain)
  if troubled or paused or window or pool then
    return cmsgpack.pack({ troubled = troubled, paused = paused, strain = window, pool = pool })
  end
  return NO_NEWS
end

function release.ProbeNow(step)
  local of_origin = health.shorten_pause('site:' .. step.origin, step.domain, step.origin)
  if step.despite_refusals and health.shorten_pause('gate:' .. step.domain, step.domain, step.domain) or of_origin then
    wake.domain(step.domain, nil, step.origin)
  end
end

function release.JudgeOrigin(step)
  local name = 'site:' .. step.origin
  if step.verdict then
    health.start_probe(name, step.permit, context.now, step.domain, step.origin)
    health.judge(name, step.permit, step.verdict, step.domain, step.origin)
    wake.domain(step.domain, nil, step.origin)
  end
  return cells.get(name).trouble
end

return release
