-- The sweep's look at one brain's waiting turns.
-- include finish

local REVIEWED_AT_ONCE = 200

local function expire_stale(name)
  local cutoff = now() - settings.wait_millis
  local stale = redis.call("ZRANGEBYSCORE", key.waiting .. name, "-inf", cutoff, "LIMIT", 0, REVIEWED_AT_ONCE)
  for _, id in ipairs(stale) do
    -- The set is written at the end of the run, so it may list a turn that this run has already moved on.
    local turn = load_turn(id)
    if turn and turn.state == "admitted" and is_stale(turn) then expire(turn) end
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

-- Returns whether the turn left its ready queue, and how many turns were looked at.
local function move_on(turn)
  local queue = ready_queue(turn)
  if avoid_unhealthy_brain(turn) then
    redis.call("LREM", queue, 1, turn.id)
    make_ready(turn)
    return true, 1
  end
  if is_served(turn.brain) then return false, 1 end
  local blocks, seen = holds_up_another_brain(turn)
  if blocks then
    local detail = "The brain " .. turn.brain .. " has no worker. Start one: chiefbus worker brain " .. turn.brain
    finish(turn, "failed", { code = "brain_unavailable", detail = detail })
  end
  return blocks, seen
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
      local left, seen = move_on((load_turn(id)))
      cursor, effort = left and cursor or cursor + 1, effort + seen
    end
    brain.cursors[kind] = cursor
  end
end

local function review_brain(name, in_grace)
  local more = expire_stale(name)
  local brain = roster().brains[name]
  if brain and not in_grace and not is_healthy(name) then move_heads_on(name, brain) end
  if redis.call("EXISTS", key.waiting .. name) == 1 then
    set_timer("brain", name, now() + (more and 0 or settings.review_millis))
    ring(key.work_bell, name) -- in case a bell was missed
  end
end
