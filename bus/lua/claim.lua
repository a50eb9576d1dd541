-- Lease ready turns of one brain to a worker, each with the history that its prompt may use.
-- Call     brain, token, slots, automated (how many of the slots automated turns get first),
--          suspect (whether it may take one), history (a weight)
-- Returns  {turns, whether it stopped at a limit, how many suspects wait}, each turn as
--          {record, envelope, events so far, is a suspect, conversation is titled, history rows, reports}.
--          Rows are passed on as they are: Lua hashes every byte of each string that it makes.
-- include conversations finish

-- The window's start moves a quarter of the budget at a time, so that most prompts begin as the last one did.
local function recent_rows(conversation, budget)
  if not conversation.last_reply then return {} end
  local step = math.ceil(budget / 4)
  local start = math.ceil((conversation.weight - budget) / step) * step
  local numbers = {}
  for _, user_row in ipairs(redis.call("ZRANGEBYSCORE", key.pairs .. conversation.id, start, "+inf")) do
    numbers[#numbers + 1] = user_row
    numbers[#numbers + 1] = integer(user_row + 1)
  end
  if #numbers == 0 then numbers = { conversation.last_reply - 1, conversation.last_reply } end
  return redis.call("HMGET", key.rows .. conversation.id, unpack(numbers))
end

local function lease(turn, call)
  stop_waiting(turn)
  set_timer("lease", turn.id, now() + settings.lease_millis)
  local position = turn.started_at and redis.call("LLEN", key.events .. turn.id)
    or emit(turn, "started", '{"turn_id":"' .. turn.id .. '","brain":"' .. turn.brain .. '"}')
  turn.state, turn.token, turn.started_at = "running", call.token, now()
  local record = cjson.encode(turn)
  redis.call("SET", key.turn .. turn.id, record)

  local conversation = load_conversation(turn.conversation)
  local is_room = conversation.id == ROOM
  return {
    record, redis.call("GET", key.envelope .. turn.id), position, is_suspect(turn), is_room or conversation.title ~= nil,
    recent_rows(conversation, call.history), is_room and redis.call("LRANGE", key.reports, 0, -1) or {},
  }
end

even_when_full()

return each(function(call)
  local claimed, size = {}, 0
  local function is_full() return #claimed == call.slots or size >= settings.batch_bytes end

  local function take(queue, most)
    if most <= 0 or is_full() then return end
    local ready = key.ready .. call.brain .. ":" .. queue
    local ids = redis.call("LPOP", ready, math.min(most, call.slots - #claimed)) or {}
    for i, id in ipairs(ids) do
      if is_full() then
        for last = #ids, i, -1 do redis.call("LPUSH", ready, ids[last]) end
        return
      end
      local turn = load_turn(id)
      if is_stale(turn) then
        turn.popped = true
        expire(turn)
        ring(key.work_bell, call.brain) -- its slot is still free
      else
        claimed[#claimed + 1] = lease(turn, call)
        size = size + size_of(claimed[#claimed])
      end
    end
  end

  take("suspects", call.suspect and 1 or 0)
  take("automated", call.automated)
  take("people", call.slots)
  take("automated", call.slots)
  return { claimed, is_full(), redis.call("LLEN", key.ready .. call.brain .. ":suspects") }
end)
