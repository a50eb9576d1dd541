-- Record why a brain fails. It stays flagged until it answers, or passes a check that can tell.
-- include roster

local REFUSALS_IN_A_ROW = 3

local function after_turn(brain, call)
  local known = brain.fault
  if call.witness == "refusal" then
    brain.refusals = (brain.refusals or 0) + 1
    if brain.refusals < REFUSALS_IN_A_ROW or (known and known.code ~= call.code) then return known end
  end
  local checkable = known ~= nil and known.code == call.code and known.checkable
  return { code = call.code, reason = call.reason, checkable = checkable }
end

local function after_check(brain, call)
  local known = brain.fault
  -- A check that fails for another cause cannot tell when the turns' own fault is over.
  if known and not known.checkable and known.code ~= call.code then return known end
  return { code = call.code, reason = call.reason, checkable = true }
end

even_when_full()

return each(function(call)
  local brains = roster().brains
  brains[call.brain] = brains[call.brain] or { seen_at = now() } -- a check may end before the first heartbeat
  local brain = brains[call.brain]
  local fault = (call.witness == "check" and after_check or after_turn)(brain, call)
  if fault and fault ~= brain.fault then
    fault.since, fault.at = brain.fault and brain.fault.since or now(), now()
    brain.fault = fault
  end
  save_roster()
end)
