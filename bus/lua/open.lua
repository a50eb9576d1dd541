-- Prepare a household's keys, unless they hold another format.
-- Call     format
-- Returns  the stored format
-- include conversations

return each(function(call)
  local stored = redis.call("GET", key.format)
  if stored then return stored end
  even_when_full()
  redis.call("SET", key.format, call.format)
  touch_conversation(load_conversation(ROOM))
  return call.format
end)
