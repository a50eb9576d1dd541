-- Replace a job's record if it is still as it was read, and in the same step put its turn or report in the inbox.
-- A job has one run at a time, so it adds no more than one entry to a backlog: admission applies the limits.
-- include turns

return each(function(call)
  local name = key.job .. call.name
  if (redis.call("GET", name) or nil) ~= call.before then return nil end
  if not call.begins then even_when_full() end
  redis.call("SET", name, call.after, "EX", call.keep_seconds)

  local entry = call.envelope and redis.call("XADD", key.inbox, "*", "message", call.envelope)
  if call.turn then
    call.turn.entry, call.turn.queued_at = entry, now()
    save_turn(call.turn)
  end
  if call.wake then ring(key.work_bell, call.wake) end
  return 1
end)
