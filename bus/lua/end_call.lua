-- Store what came of a call that a worker ran, or could not run. The first result stands.
-- include calls

return each_leased(function(turn, call)
  local record = load_call(turn, call.call_id)
  if record.state == "ended" then return redis.call("LLEN", key.events .. turn.id) end
  return end_call(turn, record, call.status, call.result, call.start)
end)
