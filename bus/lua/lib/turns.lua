-- Turn records and their events.

local function load_turn(id)
  return load_record(key.turn .. id)
end

-- A resend's id stands for the first turn.
local function resolve_turn(id)
  local turn, json = load_turn(id)
  if turn and turn.alias then return load_turn(turn.alias) end
  return turn, json
end

local function save_turn(turn)
  redis.call("SET", key.turn .. turn.id, cjson.encode(turn))
end

-- The fence: only the holder of a turn's current lease gets the turn.
local function leased_turn(call)
  local turn = load_turn(call.turn)
  if turn and turn.state == "running" and turn.token == call.token then return turn end
end

-- Returns the event's id.
local function emit(turn, name, json)
  ring(key.turn_bell, turn.id)
  return redis.call("RPUSH", key.events .. turn.id, name .. " " .. json)
end

-- Times the turn's first text, once. Returns whether this was it.
local function note_first_text(turn, call)
  if turn.spoke or not call.speaks then return false end
  local millis, bucket = math.max(now() - turn.queued_at, 0), "inf"
  for _, bound in ipairs(settings.first_text_buckets) do
    if millis <= bound then
      bucket = bound
      break
    end
  end
  count("first_text", bucket, turn.brain)
  count("first_text", "sum", turn.brain, millis)
  turn.spoke = true
  return true
end
