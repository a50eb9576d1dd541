-- Count a model call that is about to be made again, so that a worker that takes the turn over counts on from there.
-- include turns

return each_leased(function(turn, call)
  turn.attempt = call.attempt
  save_turn(turn)
  return turn.cancel and "cancelled" or "held"
end)
