-- Collect a report's verdict.
-- Call     id
-- Returns  {the receipt, its row if it has one}, or nil if there is no verdict yet

return each(function(call)
  local json = redis.call("GETDEL", key.receipt .. call.id)
  if not json then return nil end
  local number = cjson.decode(json).row
  return { json, number and redis.call("HGET", key.rows .. ROOM, number) or false }
end)
