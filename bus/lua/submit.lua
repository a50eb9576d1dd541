-- Put an envelope in the inbox. A full Redis refuses this, and so takes no new work.
-- Call     envelope; for a turn, its first record as `turn`, which for a retry names its dead `letter`
-- Returns  "queued" | "known" (the id is in use) | "full"
-- include roster turns

local backlog = redis.call("XLEN", key.inbox) + waiting_in_all()

return each(function(call)
  local turn = call.turn
  if turn and redis.call("EXISTS", key.turn .. turn.id) == 1 then return "known" end
  -- A backlog of turns does not shut out reports, which wait in the inbox alone.
  if (turn and backlog or redis.call("XLEN", key.inbox)) >= settings.waiting_turns then
    count("refusals", "queue_full")
    return "full"
  end

  local entry = redis.call("XADD", key.inbox, "*", "message", call.envelope)
  backlog = backlog + 1
  if turn then
    turn.state, turn.entry, turn.queued_at = "queued", entry, now()
    save_turn(turn)
  end
  return "queued"
end)
