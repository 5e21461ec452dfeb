-- Frees a permit's slot, and applies what its answer says in the same step.

local cells = require('cells')
local context = require('context')
local gates = require('gates')
local health = require('health')
local jobs = require('jobs')
local journal = require('journal')
local leases = require('leases')
local sites = require('sites')
local strain = require('strain')
local wake = require('wake')

local release, answered = {}, {}

local function free_slots(step, job)
  local unspent = step.report.unspent
  for _, gate in ipairs(gates.of_request(job, step.charge.domain, step.charge.origin)) do
    if gate.concurrency then
      leases.remove('slots:' .. gate.id, step.permit)
      gates.count_completion(gate)
    end
    local state = gates.state(gate)
    if gate.rate and unspent and unspent == state.spent then
      gates.set_tokens(gate, state.tokens + 1, state.spent)
    end
  end
end

local function note_answer(job, charge)
  if not jobs.has_ended(job) and not answered[job.id .. charge.origin] then
    answered[job.id .. charge.origin] = true
    redis.call('SADD', context.job_key(job.id, 'answered'), charge.domain, charge.origin)
  end
end

function release.Release(step)
  local charge, report = step.charge, step.report
  local domain_cell, site_cell = 'gate:' .. charge.domain, 'site:' .. charge.origin
  local paused, window = false, nil
  journal.add(charge.domain, { Released = { permit = step.permit, answer = report.answer } })
  if leases.is_held('slots:' .. charge.domain, step.permit) then
    local job = jobs.find(charge.job)
    free_slots(step, job)
    if report.sample and report.answer then
      sites.note_speed(charge.origin, report.answer.took < LIMIT.QUICK)
    end
    window = strain.add_sample(charge.domain, charge.origin, report.sample)
    paused = health.judge(domain_cell, step.permit, report.domain, charge.domain, charge.domain)
    paused = health.judge(site_cell, step.permit, report.origin, charge.domain, charge.origin) or paused
    if report.answered then
      note_answer(job, charge)
    end
    wake.domain(charge.domain, charge.job, charge.origin, true)
  end
  if report.retry_after and report.domain.Failed then
    paused = health.obey_refusal(charge.domain, step.permit, report.domain.Failed, report.retry_after) or paused
  end
  local troubled = cells.get(domain_cell).trouble ~= nil or cells.get(site_cell).trouble ~= nil
  return { troubled = troubled, paused = paused, strain = window }
end

return release
