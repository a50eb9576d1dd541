-- Store a turn's pair, and end it.
-- include finish

return each_leased(function(turn, call)
  if call.position and redis.call("LLEN", key.events .. turn.id) ~= call.position then return "lost" end
  call_with_many("RPUSH", key.events .. turn.id, call.events)
  local row, number = store_pair(turn, call.pair)
  note_first_text(turn, call)
  if call.state == "done" then note_answer(turn.brain, call.asked_model) end
  finish(turn, call.state, { row = row, number = number, line = call.line })
  return call.state
end)
