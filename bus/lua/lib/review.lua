-- The sweep's look at one brain's waiting turns.
-- include finish peaks

local REVIEWED_AT_ONCE = 200

-- The set is written at the end of the run, so it may list a turn that this run has already moved on.
local function still_waits(name, id)
  return (later.sets[key.waiting .. name] or {})[id] ~= false
end

local function expire_stale(name)
  local cutoff = now() - settings.wait_millis
  local stale = redis.call("ZRANGEBYSCORE", key.waiting .. name, "-inf", cutoff, "LIMIT", 0, REVIEWED_AT_ONCE)
  for _, id in ipairs(stale) do
    if still_waits(name, id) then
      with_turn(id, function(turn)
        if turn.state ~= "admitted" then return score_later(key.waiting .. name, id, false) end
        if is_stale(turn) then expire(turn) end
      end)
    end
  end
  return #stale == REVIEWED_AT_ONCE
end

local function holds_up_another_brain(turn)
  local behind = redis.call("LRANGE", key.lane .. turn.conversation, 1, 1000)
  if #behind == 0 then return false, 1 end
  for _, score in ipairs(redis.call("ZMSCORE", key.waiting .. turn.brain, unpack(behind))) do
    if not score then return true, #behind end
  end
  return false, #behind
end

-- Returns how many turns were looked at.
local function move_on(turn, queue)
  if turn.state ~= "admitted" then
    redis.call("LREM", queue, 1, turn.id)
    return 1
  end
  if avoid_unhealthy_brain(turn) then
    redis.call("LREM", queue, 1, turn.id)
    make_ready(turn)
    return 1
  end
  if is_served(turn.brain) then return 1 end
  local blocks, seen = holds_up_another_brain(turn)
  if blocks then
    local detail = "The brain " .. turn.brain .. " has no worker. Start one: chiefbus worker brain " .. turn.brain
    finish(turn, "failed", { code = "brain_unavailable", detail = detail })
  end
  return seen
end

-- Long queues are covered a stretch at a time, each review going on where the last one stopped.
local function move_heads_on(name, brain)
  brain.cursors = brain.cursors or {}
  for _, kind in ipairs(QUEUES) do
    local queue, cursor, effort = key.ready .. name .. ":" .. kind, brain.cursors[kind] or 0, 0
    while effort < 5 * REVIEWED_AT_ONCE do
      local id = redis.call("LINDEX", queue, cursor)
      if not id then
        cursor = 0
        break
      end
      effort = effort + (with_turn(id, function(turn) return move_on(turn, queue) end) or 1)
      if redis.call("LINDEX", queue, cursor) == id then cursor = cursor + 1 end
    end
    brain.cursors[kind] = cursor
  end
end

-- A turn that waits behind a head that is no open turn becomes the oldest in time, so that one is all there is to check.
local function check_lane_of(turn)
  local head = redis.call("LINDEX", key.lane .. turn.conversation, 0)
  if turn.state == "admitted" and head ~= turn.id then
    if not head then error("a waiting turn has no lane") end
    local ahead = salvage(load_turn, head)
    if ahead.last_event or not ahead.state then note_damage(head, turn.conversation) end
  end
end

local function review_brain(name, in_grace)
  local oldest = redis.call("ZRANGE", key.waiting .. name, 0, 0)[1]
  if not oldest then return end
  attempt(measure_waiting)
  set_timer("brain", name, now() + settings.review_millis)
  ring(key.work_bell, name) -- in case a bell was missed
  if still_waits(name, oldest) then with_turn(oldest, check_lane_of) end
  if expire_stale(name) then set_timer("brain", name, now()) end
  local brain = roster().brains[name]
  if brain and not in_grace and not is_healthy(name) then move_heads_on(name, brain) end
end
