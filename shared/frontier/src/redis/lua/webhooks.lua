-- Events that wait to be delivered to tenants.
--
--   webhooks, webhook_due  each event, and when it is next sent
--   hooks:<tenant>         the leases of its deliveries, which are few, so that a dead endpoint delays nobody else

local context = require('context')
local leases = require('leases')
local meta = require('meta')
local server = require('server')
local tenants = require('tenants')

local call, now, key = redis.call, context.now, context.key
local webhooks = {}

function webhooks.announce(tenant, event)
  local record = tenants.key(tenant)
  if not record or not record.webhook then
    return
  end
  if record.waiting >= LIMIT.WEBHOOKS then
    record.dropped = record.dropped + 1
  else
    record.waiting = record.waiting + 1
    local number = (meta.number('webhooks') or 0) + 1
    local id = string.format('msg_%.0f_%d', now, number)
    meta.set('webhooks', number)
    local message = { id = id, tenant = tenant, at = now, event = event, attempts = 0 }
    call('HSET', key('webhooks'), id, cmsgpack.pack(message))
    call('ZADD', key('webhook_due'), now, id)
  end
  tenants.save_key(record)
end

function webhooks.TakeWebhooks(step)
  local taken = {}
  for _, id in ipairs(server.has_orders() and context.due(key('webhook_due'), LIMIT.CHUNK) or {}) do
    if #taken == step.count then
      break
    end
    local message = cmsgpack.unpack(call('HGET', key('webhooks'), id))
    if leases.count('hooks:' .. message.tenant) >= LIMIT.WEBHOOKS_AT_ONCE then
      call('ZADD', key('webhook_due'), now + 1, id)
    else
      message.attempts = message.attempts + 1
      call('HSET', key('webhooks'), id, cmsgpack.pack(message))
      call('ZADD', key('webhook_due'), now + step.lease, id)
      leases.grant('hooks:' .. message.tenant, id, now + step.lease)
      message.webhook = tenants.key(message.tenant).webhook
      taken[#taken + 1] = message
    end
  end
  return taken
end

function webhooks.EndWebhook(step)
  leases.remove('hooks:' .. step.tenant, step.id)
  if step.again_in > 0 then
    call('ZADD', key('webhook_due'), 'XX', now + step.again_in, step.id)
  elseif call('ZREM', key('webhook_due'), step.id) == 1 then
    local record = tenants.key(step.tenant)
    call('HDEL', key('webhooks'), step.id)
    record.waiting = record.waiting - 1
    tenants.save_key(record)
  end
end

return webhooks
