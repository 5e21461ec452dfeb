-- `condemned` has the WARC files that `gc` is about to remove. No record may come to point into them.

local context = require('context')
local meta = require('meta')
local server = require('server')

local call, now, set = redis.call, context.now, context.key('condemned')
local condemned = {}

function condemned.has(file)
  return (meta.number('condemned_until') or 0) > now and call('SISMEMBER', set, file) == 1
end

function condemned.Condemn(step)
  if step.files[1] then
    meta.set('condemned_until', now + LIMIT.CONDEMNED)
    call('SADD', set, unpack(step.files))
    call('PEXPIRE', set, context.milliseconds_until(now + LIMIT.CONDEMNED))
  end
  return server.epoch()
end

return condemned
