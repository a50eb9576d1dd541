-- Collect a report's verdict.

return each(function(call)
  local json = redis.call("GETDEL", key.receipt .. call.id)
  if not json then return nil end
  local number = cjson.decode(json).row
  return { json, number and redis.call("HGET", key.rows .. ROOM, number) or false }
end)
