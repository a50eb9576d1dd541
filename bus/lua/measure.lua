-- Measure rows, so that they can be read in stretches of a bounded size. The rows themselves stay out of Lua.

return each(function(call)
  local sizes = {}
  for i, number in ipairs(call.numbers) do
    sizes[i] = redis.call("HSTRLEN", key.rows .. call.conversation, integer(number))
  end
  return sizes
end)
