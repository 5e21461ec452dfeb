-- Converts a namespace of format 1, in the batch that first writes to it.

local context = require('context')
local meta = require('meta')
local server = require('server')

local upgrade = {}

function upgrade.from_1()
  redis.call('UNLINK', context.key('rendering'))
  meta.set('has_api', nil)
  meta.set('full', nil)
  meta.set('has_cache', 1)
  -- The old processes may still have requests open.
  server.start_epoch()
end

return upgrade
