-- Give a running turn back unanswered, at no cost to it. A cancelled one ends here.
-- Call     turn, token
-- Returns  "handed_back" | "cancelled" | "lost"
-- include finish

even_when_full()

return each(function(call)
  local turn = leased_turn(call)
  if not turn then return "lost" end
  if turn.cancel then
    finish(turn, "cancelled", CANCELLED)
    return "cancelled"
  end
  requeue(turn)
  make_ready(turn, true)
  return "handed_back"
end)
