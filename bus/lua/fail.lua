-- A brain could not answer: pass the turn to a fallback, or end it.
-- include finish

return each_leased(function(turn, call)
  local problem = { code = call.code, detail = call.detail, line = call.line }
  local ended = end_unless_resumable(turn, problem)
  if ended then return ended end
  if call.fallback and find_fallback(turn, is_served) then
    requeue(turn)
    fall_back(turn, true)
    make_ready(turn, true)
    return "passed_on"
  end
  finish(turn, "failed", problem)
  return "failed"
end)
