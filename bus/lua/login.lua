-- Count a try at a PIN before it is checked, so that tries made at once, or on several doors, all count.

even_when_full()

return each(function(call)
  local tries = load_record(key.logins .. call.person) or { made = 0, locked_until = 0 }
  if tries.locked_until > now() then return tries.locked_until - now() end
  tries.made = tries.made + 1
  if tries.made >= call.free then
    tries.locked_until = now() + math.min(call.first_millis * 2 ^ (tries.made - call.free), call.most_millis)
  end
  redis.call("SET", key.logins .. call.person, cjson.encode(tries), "EX", 86400)
  return 0
end)
