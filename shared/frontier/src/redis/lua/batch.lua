-- The script's entry. It runs the batch in ARGV[1], an array of {StepName = arguments}, and gives one
-- reply for each step. A module is built only when a step needs it.

local context = require('context')
local meta = require('meta')

local MODULE_OF = {
  CreateJob = 'intake', Reopen = 'intake', AddSeeds = 'intake', Seal = 'intake',
  Control = 'lifecycle',
  ReadJob = 'status', ReadSpec = 'status', ListJobs = 'status',
  HasAnchor = 'admission', HasSeen = 'admission', Sift = 'admission', NoteRedirect = 'admission',
  ReadRecords = 'retirement', MarkArchived = 'retirement', Retire = 'retirement', Forget = 'retirement',
  Condemn = 'condemned',
  TakeChores = 'chores', EndChore = 'chores',
  ReadBacklog = 'spill', ReadOverflow = 'spill', Spill = 'spill', Unspill = 'spill',
  ReadLayout = 'fleet', Resize = 'fleet',
  Enrol = 'heads', NoteAligned = 'heads', Amend = 'heads', Finish = 'heads',
  ReadPart = 'parts', Align = 'parts', Discard = 'parts',
  ReadOutbox = 'mail', Deliver = 'mail', NoteDelivered = 'mail',
  AcquireShared = 'pools', ReleaseShared = 'pools',
  Dispatch = 'dispatch',
  Claim = 'tickets', Renew = 'tickets', Requeue = 'tickets',
  AddLinks = 'settle', Settle = 'settle',
  ReadCache = 'cache', CacheChange = 'cache',
  Acquire = 'permits', Release = 'release', JudgeOrigin = 'release', SetThrottle = 'strain',
  ReadRobots = 'robots', SaveRobots = 'robots',
  Join = 'fleet', Beat = 'fleet', ReadFleet = 'fleet', Sweep = 'sweep', ReadDurability = 'server',
  ReadOrderState = 'orders', ApplyOrders = 'orders', EndRestore = 'orders',
  ReadDomain = 'domains', ListDomains = 'domains',
  ReadJournal = 'journal', TrimJournal = 'journal',
  ReadLoad = 'insight', ReadOrigin = 'insight', Search = 'insight',
  SetTiers = 'keys', HasTier = 'keys', Unflag = 'keys', ReadKeys = 'keys', ListKeys = 'keys', ListOwnJobs = 'keys',
  Decide = 'decide', HoldCall = 'decide',
  Lend = 'loans', ReadLoan = 'loans', EndLoan = 'loans',
  TakeWebhooks = 'webhooks', EndWebhook = 'webhooks',
}

-- The steps on the way to a job's removal, or its URLs' move to the store.
local FREES_MEMORY = {
  TakeChores = true, EndChore = true, Enrol = true, Align = true, NoteAligned = true, Finish = true,
}

local format = meta.number('format') or FORMAT
if format > FORMAT then
  return redis.error_reply('MOSEYFORMAT ' .. meta.get('format'))
end
local was_empty, shards = not meta.get('format'), meta.number('shards') or 1
if not was_empty and not context.is_part and context.shards > 0 and context.shards ~= shards then
  return redis.error_reply('MOSEYSHARDS ' .. shards)
end

local requests, replies = cmsgpack.unpack(ARGV[1]), {}
if requests[2] then
  local prefetch = require('prefetch')
  prefetch.for_steps(requests)
end
for i, request in ipairs(requests) do
  local name, step = next(request)
  if FREES_MEMORY[name] then
    -- A script that has removed something may go on writing at `maxmemory`.
    redis.call('DEL', KEYS[2])
  end
  local reply = require(MODULE_OF[name])[name](step)
  replies[i] = type(reply) == 'table' and reply.packed or cmsgpack.pack(reply)
end
if format < FORMAT and meta.number('format') == FORMAT then
  local upgrade = require('upgrade')
  upgrade.from_1()
end
if was_empty and context.has_heads and meta.get('format') then
  meta.set('shards', context.shards)
end
context.finish()
return replies
