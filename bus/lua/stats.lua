-- Read every queue and counter at one instant. It writes nothing, and its cost does not grow with what waits.
-- Call     brains (names to read, besides those on the roster)
-- Returns  {now, inbox length, its first entry's id, dead letters, counters, queues}, with for each brain's queue
--          {name, length, since when its oldest turn waits, the turn that this one is behind in its lane}
-- include roster turns

local function read_queue(name)
  local oldest = redis.call("ZRANGE", key.waiting .. name, 0, 0, "WITHSCORES")
  if not oldest[1] then return { name, 0, false, false } end
  local head = redis.call("LINDEX", key.lane .. load_turn(oldest[1]).conversation, 0)
  local ahead = head ~= oldest[1] and redis.call("GET", key.turn .. head)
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
