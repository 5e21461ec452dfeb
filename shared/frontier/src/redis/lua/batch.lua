-- The script's entry. It runs the batch in ARGV[1], an array of {StepName = arguments}, and gives one
-- reply for each step. A module is built only when a step needs it.

local context = require('context')
local meta = require('meta')

local MODULE_OF = {
  CreateJob = 'intake', Reopen = 'intake', AddSeeds = 'intake', Seal = 'intake',
  Control = 'lifecycle',
  ReadJob = 'status', ReadSpec = 'status', ListJobs = 'status',
  HasAnchor = 'admission', Sift = 'admission', NoteRedirect = 'admission',
  ReadRecords = 'retirement', MarkArchived = 'retirement', Retire = 'retirement', Forget = 'retirement',
  Condemn = 'condemned',
  Dispatch = 'dispatch',
  Claim = 'tickets', Renew = 'tickets', Requeue = 'tickets',
  AddLinks = 'settle', Settle = 'settle',
  ReadCache = 'cache', CacheChange = 'cache',
  Acquire = 'permits', Release = 'release', SetThrottle = 'strain',
  ReadRobots = 'robots', SaveRobots = 'robots',
  Join = 'fleet', Beat = 'fleet', ReadFleet = 'fleet', Sweep = 'sweep', ReadDurability = 'server',
  ReadOrderState = 'orders', ApplyOrders = 'orders', EndRestore = 'orders',
  ReadDomain = 'domains', ListDomains = 'domains',
  ReadJournal = 'journal', TrimJournal = 'journal',
  ReadLoad = 'insight', ReadOrigin = 'insight', HasSeen = 'insight', Search = 'insight',
  SetTiers = 'keys', HasTier = 'keys', Unflag = 'keys', ReadKeys = 'keys', ListKeys = 'keys', ListOwnJobs = 'keys',
  Decide = 'decide', HoldCall = 'decide',
  Lend = 'loans', ReadLoan = 'loans', EndLoan = 'loans',
  TakeWebhooks = 'webhooks', EndWebhook = 'webhooks',
}

local format = meta.number('format') or FORMAT
if format > FORMAT then
  return redis.error_reply('MOSEYFORMAT ' .. meta.get('format'))
end

local requests, replies = cmsgpack.unpack(ARGV[1]), {}
if requests[2] then
  local prefetch = require('prefetch')
  prefetch.for_steps(requests)
end
for i, request in ipairs(requests) do
  local name, step = next(request)
  local reply = require(MODULE_OF[name])[name](step)
  replies[i] = type(reply) == 'table' and reply.packed or cmsgpack.pack(reply)
end
if format < FORMAT and meta.number('format') == FORMAT then
  local upgrade = require('upgrade')
  upgrade.from_1()
end
context.finish()
return replies
