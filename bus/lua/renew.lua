-- Extend a running turn's lease.
-- Call     turn, token
-- Returns  "held" | "cancelled" | "lost"
-- include turns

even_when_full()

return each(function(call)
  local turn = leased_turn(call)
  if not turn then return "lost" end
  set_timer("lease", turn.id, now() + settings.lease_millis)
  return turn.cancel and "cancelled" or "held"
end)
