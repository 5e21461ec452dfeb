-- The API's keys and tiers.

local accounts = require('accounts')
local context = require('context')
local meta = require('meta')
local tenants = require('tenants')

local call, key = redis.call, context.key
local keys = {}

function keys.SetTiers(step)
  tenants.replace_tiers(step.tiers)
  meta.set('tiers_of', step.scheduler)
end

function keys.HasTier(step)
  return tenants.tier(step.tier) ~= nil
end

function keys.Unflag(step)
  local record = tenants.key(step.name)
  if record then
    record.flagged, record.dropped = nil, 0
    tenants.save_key(record)
  end
  return record ~= nil
end

function keys.ReadKeys(step)
  local records = {}
  for i, name in ipairs(call('ZRANGEBYLEX', key('key_names'), '[' .. step.from, '+', 'LIMIT', 0, step.count)) do
    records[i] = tenants.key(name)
  end
  return records
end

function keys.ListKeys(step)
  local listed, from = {}, step.after and '(' .. step.after or '-'
  for i, name in ipairs(call('ZRANGEBYLEX', key('key_names'), from, '+', 'LIMIT', 0, LIMIT.CHUNK)) do
    local record = tenants.key(name)
    listed[i] = {
      name = name, tier = record.tier, operator = record.operator, created = record.created, revoked = record.revoked,
      flagged = record.flagged, has_webhook = record.webhook ~= nil, usage = accounts.usage(name, record.tier),
      jobs = tenants.unfinished_jobs(name), dropped_events = record.dropped,
    }
  end
  return listed
end

function keys.ListOwnJobs(step)
  return call('ZRANGE', key('jobs:', step.tenant), 0, -1)
end

return keys
