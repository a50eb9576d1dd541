-- A brain could not answer: pass the turn to a fallback, or end it.
-- Call     turn, token, code, detail, line (for its report), fallback (whether one may be tried)
-- Returns  "passed_on" | "failed" | "cancelled" | "lost"
-- include finish

even_when_full()

return each(function(call)
  local turn = leased_turn(call)
  if not turn then return "lost" end
  if turn.cancel then
    finish(turn, "cancelled", CANCELLED)
    return "cancelled"
  end
  if call.fallback and find_fallback(turn, is_served) then
    requeue(turn)
    fall_back(turn, true)
    make_ready(turn, true)
    return "passed_on"
  end
  finish(turn, "failed", call)
  return "failed"
end)
