-- Take a person's answer to an approval, or an app's claim or result. The first of each stands.
-- include calls

local function approve(turn, record)
  stop_waiting_for(turn, record)
  record.state, record.answer = "ready", "approve"
  save_call(turn, record)
end

local function from_a_person(turn, record, action)
  if not record.expires_at then return "missing" end
  if record.state ~= "asking" then return record.answer == action and "taken" or "ended" end
  if action == "approve" then approve(turn, record) else deny(turn, record, "Not run: a person denied it.") end
  return "taken"
end

local function claim(turn, record, holder)
  if record.state == "claimed" then return record.holder == holder and "taken" or "claimed" end
  if record.state == "ended" or turn.cancel then return "ended" end
  record.state, record.holder = "claimed", holder
  save_call(turn, record)
  note_acted(turn)
  return "taken"
end

local function take_result(turn, record, call)
  if record.state == "ended" then return record.answer == call.answer and "taken" or "ended" end
  record.answer = call.answer
  note_acted(turn) -- also if it was never claimed
  end_call(turn, record, call.status, call.result, call.start)
  return "taken"
end

local function answer(turn, record, call)
  if call.action == "approve" or call.action == "deny" then return from_a_person(turn, record, call.action) end
  if not record.host then return "missing" end
  if call.action == "claim" then return claim(turn, record, call.holder) end
  return take_result(turn, record, call)
end

local function after_the_end(turn, call)
  local answer_given = (turn.answers or {})[call.call_id]
  if not answer_given then return "missing" end
  return answer_given == call.answer and "taken" or "ended"
end

even_when_full()

return each(function(call)
  local turn = load_turn(call.turn)
  if not turn then return "missing" end
  if turn.last_event then return after_the_end(turn, call) end
  local record = load_call(turn, call.call_id)
  if not record then return "missing" end
  if is_waiting(record) and record.due <= now() then time_out_call(turn, record) end -- the sweep may be late
  local outcome = answer(turn, record, call)
  wake_if_due(turn)
  return outcome
end)
