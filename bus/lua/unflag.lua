-- A brain passed a check. Clear its fault, unless it has failed again since the check began.
-- include roster

even_when_full()

return each(function(call)
  local brain = roster().brains[call.brain]
  if not (brain and brain.fault and brain.fault.at == call.at) then return end
  brain.fault, brain.refusals, brain.cooldown = nil, nil, nil
  save_roster()
end)
