-- The API's keys and tiers.

local accounts = require('accounts')
local context = require('context')
local meta = require('meta')
local tenants = require('tenants')

local call, now, key = redis.call, context.now, context.key
local keys = {}

function keys.SetTiers(step)
  tenants.replace_tiers(step.tiers)
  meta.set('has_api', 1)
end

function keys.ChangeKey(step)
  local record, change = tenants.key(step.name), step.change
  if change.Create then
    if record and record.digest then return 'Taken' end
    if not change.Create.is_own_tier and not tenants.tier(change.Create.tier) then return 'NoSuchTier' end
    record = record or { name = step.name, waiting = 0, dropped = 0 }
    record.created, record.revoked, record.flagged = now, nil, nil
    record.digest, record.tier, record.operator = change.Create.digest, change.Create.tier, change.Create.operator
    call('ZADD', key('key_names'), 0, step.name)
  elseif not record then
    return 'NoSuchKey'
  elseif change == 'Revoke' then
    record.digest, record.revoked = nil, record.revoked or now
  elseif change == 'Unflag' then
    record.flagged, record.dropped = nil, 0
  else
    record.webhook = change.SetWebhook
  end
  tenants.save_key(record)
  return 'Done'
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
  return call('ZRANGE', key('jobs:' .. step.tenant), 0, -1)
end

return keys
