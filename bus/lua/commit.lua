-- Store a turn whole: its user row, its reply and its origin's doorway. Then end it.
-- include conversations uploads finish

local function leave_doorway(turn, call, room_message_id)
  local origin = load_conversation(turn.origin)
  if not origin then return end -- deleted while the turn ran
  local number, row = next_row(origin, call.doorway, "room_message_id", room_message_id)
  redis.call("HSET", key.rows .. origin.id, number, row)
  if turn.digest then index_rows(origin, turn.digest, number) end
  touch_conversation(origin)
end

local function keep_session(conversation, call)
  if call.session then
    redis.call("HSET", key.index .. conversation.id, "session", call.session.text)
  elseif conversation.session then
    redis.call("HDEL", key.index .. conversation.id, "session")
  end
  conversation.session = call.session and call.session.scope
end

return each_leased(function(turn, call)
  if call.position and redis.call("LLEN", key.events .. turn.id) ~= call.position then return "lost" end
  local conversation = load_conversation(turn.conversation)
  call_with_many("RPUSH", key.events .. turn.id, call.events)
  for _, id in ipairs(call.attachments or {}) do keep_upload(id, conversation.id) end

  -- Rows count only once the record that numbers them is saved, so a fault before that stores none.
  local parent = conversation.last_reply and row_id(conversation, conversation.last_reply)
  local user_number, user = next_row(conversation, call.user, "parent_id", parent)
  local user_id = row_id(conversation, user_number)
  local reply_number, reply = next_row(conversation, call.reply, "parent_id", user_id)
  redis.call("HSET", key.rows .. conversation.id, integer(user_number), user, integer(reply_number), reply)
  index_pair(conversation, user_number, call.weight)
  if turn.digest then index_rows(conversation, turn.digest, user_number .. " " .. reply_number) end
  keep_session(conversation, call)
  conversation.title, conversation.last_answered = conversation.title or call.title, turn.id
  touch_conversation(conversation)
  if turn.origin then attempt(function() leave_doorway(turn, call, user_id) end, turn.id) end

  note_first_text(turn, call)
  if call.input_tokens then count("tokens", "input", turn.brain, call.input_tokens) end
  if call.output_tokens then count("tokens", "output", turn.brain, call.output_tokens) end
  if call.trimmed then count("trimmed", "prompts", turn.brain) end
  if call.state == "done" then note_answer(turn.brain, call.asked_model) end
  finish(turn, call.state, { row = reply, number = reply_number, line = call.line })
  return call.state
end)
