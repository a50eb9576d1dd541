-- Mark a household's keys with this format, if they have none or the one that the caller is ready to migrate from.
-- include conversations

return each(function(call)
  local stored = redis.call("GET", key.format)
  if not stored or stored == call.migrate_from then
    even_when_full()
    redis.call("SET", key.format, call.format)
    if not stored then touch_conversation(load_conversation(ROOM)) end
    stored = call.format
  end
  return { stored, stored == call.format and redis.call("SMEMBERS", key.migrated) or {} }
end)
