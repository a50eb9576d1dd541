-- Mark a call as begun. Only then may it run, and a write only under the lease that marked it.
-- include calls

return each_leased(function(turn, call)
  if turn.cancel then return "cancelled" end
  local record = load_call(turn, call.call_id)
  if record.state == "begun" and record.holder == call.token then return "held" end
  if record.state ~= "ready" and (record.state ~= "begun" or record.write) then error("the call may not begin") end
  record.state, record.holder = "begun", call.token
  save_call(turn, record)
  if record.write and not turn.acted then note_acted(turn) end
  return "held"
end)
