-- Read the scheduled jobs, all at one moment.
-- include turns

local MOST_RETRIES = 100 -- in one read; the next goes on from the outcome that was stored

-- The record of the last retry to have ended: a retry that fails can be retried in its turn.
local function ended_retry(id)
  local turn, found = salvage(load_turn, id), false
  for _ = 1, MOST_RETRIES do
    turn = turn.retry and salvage(load_turn, turn.retry) or {}
    if not turn.ended_at then break end
    found = turn.id
  end
  return found and redis.call("GET", key.turn .. found)
end

local function read_job(json)
  local job = json and salvage(cjson.decode, json) or {}
  local waits = type(job.run) == "table" and job.run.stage == "turn" and job.run.id
  local failed = type(job.last_outcome) == "table" and job.last_outcome.status == "failed" and job.last_outcome.run_id
  local latest = waits or failed
  return { json, waits and redis.call("MGET", key.turn .. waits)[1] or false, latest and ended_retry(latest) or false }
end

return each(function(call)
  local names, jobs = {}, {}
  for i, name in ipairs(call.names) do names[i] = key.job .. name end
  for i, json in ipairs(redis.call("MGET", unpack(names))) do jobs[i] = read_job(json) end
  return { now(), jobs, redis.call("ZRANGE", key.job_queue, 0, -1) }
end)
