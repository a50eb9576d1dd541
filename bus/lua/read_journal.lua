-- Read a turn's journal, and at the same moment how many events it has: an answer to one of its calls adds to both.

return each(function(call)
  return { redis.call("LLEN", key.events .. call.turn), redis.call("HGETALL", key.journal .. call.turn) }
end)
