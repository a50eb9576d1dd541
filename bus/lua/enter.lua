-- Hand a turn to a brain that acts by itself. From here on the turn has acted, and cannot be run again.
-- include calls

return each_leased(function(turn, call)
  if turn.cancel then return "cancelled" end
  redis.call("HSET", key.journal .. turn.id, "pair", call.pair)
  turn.journal, turn.entered, turn.fallback = true, true, nil
  note_acted(turn)
  return "held"
end)
