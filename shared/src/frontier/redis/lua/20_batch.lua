-- Runs the batch in ARGV[1], an array of {StepName = arguments}, and gives one reply for each step.

local replies = {}
for i, request in ipairs(unpack_value(ARGV[1])) do
  local name, step = next(request)
  local reply = steps[name](step)
  replies[i] = type(reply) == 'table' and reply.packed or pack(reply)
end

write_unsettled()
write_journal()
write_cells()
expire_leases()
if stirred and call('LLEN', key('wake')) == 0 then
  call('RPUSH', key('wake'), 1)
  call('PEXPIRE', key('wake'), milliseconds_until(now + LIMIT.IDLE))
end
return replies
