-- Read the scheduled jobs, all at one moment.
-- Call     names
-- Returns  {the time, for each name {its record, the turn that its run waits for}, the ids in arq's queue}

return each(function(call)
  local names, jobs = {}, {}
  for i, name in ipairs(call.names) do names[i] = key.job .. name end
  for i, json in ipairs(redis.call("MGET", unpack(names))) do
    local run = json and cjson.decode(json).run
    jobs[i] = { json, run and run.stage == "turn" and redis.call("GET", key.turn .. run.id) or false }
  end
  return { now(), jobs, redis.call("ZRANGE", key.job_queue, 0, -1) }
end)
