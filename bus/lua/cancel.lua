-- Cancel a turn. A running one is only flagged, since its worker may have text to store.
-- include finish

even_when_full()

return each(function(call)
  local turn = resolve_turn(call.turn)
  if not turn then return nil end
  if turn.state == "queued" then
    redis.call("XDEL", key.inbox, turn.entry)
    finish(turn, call.refusal and "refused" or "cancelled", call.refusal or CANCELLED)
  elseif call.refusal then
    return turn.state
  elseif turn.state == "admitted" or turn.parked then
    finish(turn, "cancelled", CANCELLED)
  elseif turn.state == "running" then
    turn.cancel = true
    save_turn(turn)
    ring(key.work_bell, constants.cancels)
  end
  return turn.state
end)
