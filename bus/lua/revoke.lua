-- End a token or a session, and have every open stream check its credential.

even_when_full()

return each(function(call)
  redis.call("HDEL", key.tokens, call.digest)
  redis.call("DEL", key.session .. call.digest)
  recheck_viewers()
end)
