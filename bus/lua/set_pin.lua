-- Set a person's PIN and forgive their wrong tries. The sessions of the old PIN end, and so do their open streams.

even_when_full()

return each(function(call)
  redis.call("HSET", key.pins, call.person, call.pin_hash)
  redis.call("DEL", key.logins .. call.tries)
  recheck_viewers()
end)
