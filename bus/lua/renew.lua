-- Extend a running turn's lease.
-- include turns

return each_leased(function(turn)
  set_timer("lease", turn.id, now() + settings.lease_millis)
  return turn.cancel and "cancelled" or "held"
end)
