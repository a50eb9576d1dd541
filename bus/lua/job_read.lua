-- Read the scheduled jobs, all at one moment.

return each(function(call)
  local names, jobs = {}, {}
  for i, name in ipairs(call.names) do names[i] = key.job .. name end
  for i, json in ipairs(redis.call("MGET", unpack(names))) do
    local run = json and cjson.decode(json).run
    jobs[i] = { json, run and run.stage == "turn" and redis.call("GET", key.turn .. run.id) or false }
  end
  return { now(), jobs, redis.call("ZRANGE", key.job_queue, 0, -1) }
end)
