-- Read the scheduled jobs, all at one moment.

return each(function(call)
  local names, jobs = {}, {}
  for i, name in ipairs(call.names) do names[i] = key.job .. name end
  for i, json in ipairs(redis.call("MGET", unpack(names))) do
    local run = json and salvage(cjson.decode, json).run
    local waits = type(run) == "table" and run.stage == "turn" and run.id
    jobs[i] = { json, waits and redis.call("MGET", key.turn .. run.id)[1] or false }
  end
  return { now(), jobs, redis.call("ZRANGE", key.job_queue, 0, -1) }
end)
