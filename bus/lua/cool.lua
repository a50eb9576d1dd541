-- Mark a brain as failing. Until it answers again or the time is up, turns that have a fallback go there instead.
-- include roster

even_when_full()

return each(function(call)
  local brain = roster().brains[call.brain]
  if not brain then return end
  brain.cooldown = { reason = call.reason, ends_at = now() + call.millis }
  save_roster()
end)
