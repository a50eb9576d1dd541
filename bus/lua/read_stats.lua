-- Read every queue and counter at one instant. It writes nothing, and its cost does not grow with what waits.
-- include roster turns

local function read_queue(name)
  local oldest = redis.call("ZRANGE", key.waiting .. name, 0, 0, "WITHSCORES")
  if not oldest[1] then return { name, 0, false, false } end
  local head = redis.call("LINDEX", key.lane .. (salvage(load_turn, oldest[1]).conversation or ""), 0)
  local ahead = head and head ~= oldest[1] and redis.call("MGET", key.turn .. head)[1]
  return { name, redis.call("ZCARD", key.waiting .. name), oldest[2], ahead }
end

return each(function(call)
  local names, queues = {}, {}
  for _, name in ipairs(call.brains) do names[name] = true end
  for name in pairs(roster().brains) do names[name] = true end
  for name in pairs(names) do queues[#queues + 1] = read_queue(name) end

  local first = redis.call("XRANGE", key.inbox, "-", "+", "COUNT", 1)[1]
  return {
    now(),
    redis.call("XLEN", key.inbox),
    first and first[1] or false,
    redis.call("ZCOUNT", key.dead, now(), "+inf"),
    redis.call("HGETALL", key.counters),
    queues,
  }
end)
