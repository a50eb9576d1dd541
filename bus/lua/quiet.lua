-- Switch Quiet Mode, and have every open stream check that it may still be seen.

even_when_full()

return each(function(call)
  if call.on then redis.call("SET", key.quiet, "1") else redis.call("DEL", key.quiet) end
  recheck_viewers()
end)
