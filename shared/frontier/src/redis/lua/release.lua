-- Frees a permit's slot, and applies what its answer says in the same step.

local cells = require('cells')
local context = require('context')
local gates = require('gates')
local health = require('health')
local jobs = require('jobs')
local journal = require('journal')
local sites = require('sites')
local strain = require('strain')
local wake = require('wake')

local release = {}

local function free_slots(step, passed)
  local unspent = step.report.unspent
  for _, gate in ipairs(passed) do
    if gate.concurrency then
      gates.end_lease(gate, 'slots', step.permit)
      gates.count_completion(gate)
    end
    local state = gate.state
    if gate.rate and unspent and unspent == state.spent then
      gates.set_tokens(gate, state.tokens + 1, state.spent)
    end
  end
end

-- A site remembers the last job that it answered, which saves most pages this write.
local function note_answer(job, charge)
  local site = sites.get(charge.origin)
  if not jobs.has_ended(job) and (site.answered ~= job.id or site.answered_since ~= job.created) then
    site.answered, site.answered_since = job.id, job.created
    sites.keep(charge.origin, context.now)
    redis.call('SADD', context.job_key(job.id, 'answered'), charge.domain, charge.origin)
  end
end

function release.Release(step)
  local charge, report = step.charge, step.report
  local domain_cell, site_cell = 'gate:' .. charge.domain, 'site:' .. charge.origin
  local paused, window = false, nil
  journal.add(charge.domain, { Released = { permit = step.permit, answer = report.answer } })
  local job = jobs.of_charge(charge)
  local passed = gates.of_request(job, charge.domain, charge.origin)
  if gates.has_lease(passed[1], 'slots', step.permit) then
    free_slots(step, passed)
    if report.sample and report.answer then
      sites.note_speed(charge.origin, report.answer.took < LIMIT.QUICK)
    end
    window = strain.add_sample(charge.domain, charge.origin, report.sample)
    paused = health.judge(domain_cell, step.permit, report.domain, charge.domain, charge.domain)
    paused = health.judge(site_cell, step.permit, report.origin, charge.domain, charge.origin) or paused
    if report.answered then
      note_answer(jobs.find(charge.job), charge)
    end
    sites.hear_from(charge.origin, charge.ticket, 0)
    wake.domain(charge.domain, charge.job, charge.origin, true)
  end
  if charge.job == 'external' and charge.guest then
    local leases = require('leases')
    leases.remove('loans:' .. charge.guest.tenant .. ' ' .. charge.domain, step.permit)
  end
  if report.retry_after and report.domain.Failed then
    paused = health.obey_refusal(charge.domain, step.permit, report.domain.Failed, report.retry_after) or paused
  end
  local troubled = cells.get(domain_cell).trouble ~= nil or cells.get(site_cell).trouble ~= nil
  return { troubled = troubled, paused = paused, strain = window, pool = gates.pool_elsewhere(charge.domain) }
end

function release.JudgeOrigin(step)
  local name = 'site:' .. step.origin
  if step.verdict then
    health.start_probe(name, step.permit, context.now)
    health.judge(name, step.permit, step.verdict, step.domain, step.origin)
    wake.domain(step.domain, nil, step.origin)
  end
  return cells.get(name).trouble
end

return release
