-- End a token or a session, and have every open stream check its credential.
-- Call     digest

even_when_full()

return each(function(call)
  redis.call("HDEL", key.tokens, call.digest)
  redis.call("DEL", key.session .. call.digest)
  bump_epoch()
  ring(key.turn_bell, "*")
end)
