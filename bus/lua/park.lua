-- Give up a turn's lease and slot while its calls wait for a person or an app. It keeps its lane.
-- include finish

return each_leased(function(turn)
  local ended = end_unless_resumable(turn)
  if ended then return ended end
  set_timer("lease", turn.id, false)
  turn.token, turn.parked = nil, true
  save_turn(turn)
  wake_if_due(turn) -- they may have been answered meanwhile
  return "parked"
end)
