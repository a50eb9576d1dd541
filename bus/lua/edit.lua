-- Change a conversation's title or whether it is screen-safe.
-- Call     id, title, screen_safe
-- Returns  its record, or nil
-- include conversations

even_when_full()

return each(function(call)
  local conversation = load_conversation(call.id)
  if not conversation then return nil end
  if call.title then conversation.title = call.title ~= "" and call.title or nil end
  if call.screen_safe ~= nil then
    conversation.screen_safe = call.screen_safe
    bump_epoch()
    ring(key.turn_bell, "*")
  end
  return save_conversation(conversation)
end)
