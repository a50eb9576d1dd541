-- A lane holds a conversation's open turns. Only its head is ever in a ready queue.
-- include roster turns

local QUEUES = { "people", "automated", "suspects" }

local function is_suspect(turn)
  return (turn.crashes or 0) >= constants.suspect_crashes
end

local function is_stale(turn)
  return now() - turn.waiting_since >= settings.wait_millis
end

local function ready_queue(turn)
  local queue = is_suspect(turn) and "suspects" or turn.automated and "automated" or "people"
  return key.ready .. turn.brain .. ":" .. queue
end

local function start_waiting(turn)
  score_later(key.waiting .. turn.brain, turn.id, turn.waiting_since)
  -- The sweep reviews a brain for as long as turns wait for it.
  local timer = "brain:" .. turn.brain
  later.hooks[timer] = later.hooks[timer] or function()
    redis.call("ZADD", key.timers, "NX", integer(now() + settings.review_millis), timer)
  end
end

local function stop_waiting(turn)
  score_later(key.waiting .. turn.brain, turn.id, false)
end

-- The first of the turn's fallbacks that `suits`, and those left after it.
local function find_fallback(turn, suits)
  for name, rest in string.gmatch(turn.fallback or "", "(%S+)()") do
    if suits(name) then return name, string.sub(turn.fallback, rest + 1) end
  end
end

local function is_healthy(name)
  return is_served(name) and not is_cooling(name)
end

-- Moves a waiting turn to a fallback, if it has one with a worker. A cooling one will do only as a last resort.
local function fall_back(turn, last_resort)
  local name, rest = find_fallback(turn, is_healthy)
  if not name and last_resort then name, rest = find_fallback(turn, is_served) end
  if not name then return false end
  stop_waiting(turn)
  turn.brain, turn.fallback = name, rest ~= "" and rest or nil
  start_waiting(turn)
  save_turn(turn)
  return true
end

local function avoid_unhealthy_brain(turn)
  return turn.fallback ~= nil and not is_healthy(turn.brain) and fall_back(turn, not is_served(turn.brain))
end

local function make_ready(turn, ahead)
  avoid_unhealthy_brain(turn)
  redis.call(ahead and "LPUSH" or "RPUSH", ready_queue(turn), turn.id)
  ring(key.work_bell, turn.brain)
end

-- Returns whether the turn headed the lane. If so, the next one is readied.
local function drop_from_lane(conversation_id, id)
  local lane = key.lane .. conversation_id
  local head, next_id = unpack(redis.call("LRANGE", lane, "0", "1"))
  if head ~= id then
    redis.call("LREM", lane, -1, id)
    return false
  end
  redis.call("LPOP", lane)
  if next_id then with_turn(next_id, make_ready, conversation_id) end
  return true
end

local function leave_lane(turn)
  local was_head = drop_from_lane(turn.conversation, turn.id)
  if turn.state == "running" then return set_timer("lease", turn.id, false) end
  stop_waiting(turn)
  if was_head then redis.call("LREM", ready_queue(turn), 1, turn.id) end
end

-- Takes a running turn from its worker and lets it wait again. The caller readies it.
local function requeue(turn, always_reset)
  local last = redis.call("LINDEX", key.events .. turn.id, -1) or ""
  if always_reset or string.find(last, "^text ") or string.find(last, "^reasoning ") then
    emit(turn, "reset", "{}")
    -- A reset takes back all the text, and that of the finished steps still stands.
    local kept = turn.journal and redis.call("HGET", key.journal .. turn.id, "text")
    if kept and kept ~= '""' then emit(turn, "text", '{"text":' .. kept .. "}") end
  end
  set_timer("lease", turn.id, false)
  turn.state, turn.token, turn.waiting_since = "admitted", nil, now()
  start_waiting(turn)
  save_turn(turn)
end
