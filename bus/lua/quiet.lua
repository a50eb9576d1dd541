-- Switch Quiet Mode, and have every open stream check that it may still be seen.
-- Call     on

even_when_full()

return each(function(call)
  if call.on then redis.call("SET", key.quiet, "1") else redis.call("DEL", key.quiet) end
  bump_epoch()
  ring(key.turn_bell, "*")
end)
