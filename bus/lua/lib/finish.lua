-- The one way that a turn ends.
-- include lanes dead

local CANCELLED = { code = "cancelled", detail = "The turn was cancelled" }
local DAMAGED = { code = "internal_error", detail = "Redis holds damaged data for this turn. The log says where." }

local function report_outcome(turn, state, outcome)
  local body = {
    source = turn.report,
    line = outcome.line or outcome.detail,
    status = state == "done" and "ok" or "failed",
    key = turn.id,
  }
  if turn.conversation and redis.call("EXISTS", key.rows .. turn.conversation) == 1 then
    body.conversation_id = turn.conversation
  end
  if state == "cancelled" then body.line = CANCELLED.detail end
  local envelope = { v = 1, kind = "report", viewer = turn.viewer or turn.sender, outcome = true, body = body }
  redis.call("XADD", key.inbox, "*", "message", cjson.encode(envelope))
end

-- A record expires a fixed time after its verdict, so that a conversation's records expire in order: see erase.lua.
local function expiry(turn)
  return math.max((turn.admitted_at or now()) + settings.turn_millis, now() + 1000)
end

local function release_turn(turn, state, outcome)
  leave_lane(turn)
  if (state == "failed" or state == "expired") and not turn.private then
    local about = { id = turn.id, code = outcome.code, detail = outcome.detail, brain = turn.brain,
      conversation_id = turn.conversation, fingerprint = turn.fingerprint }
    bury(about, redis.call("GET", key.envelope .. turn.id) or nil, expiry(turn))
  end
  redis.call("DEL", key.envelope .. turn.id)
  if turn.request and not outcome.row then redis.call("DEL", key.request .. turn.request) end
  if turn.private then set_timer("private", turn.conversation, now() + settings.private_millis) end
  count("turns", state, turn.brain)
end

-- `outcome` is {row, number, line} for a stored reply, or else {code, detail} and a refusal's status.
local function finish(turn, state, outcome)
  local ended = {
    id = turn.id, state = state, sender = turn.sender, viewer = turn.viewer, brain = turn.brain,
    conversation = turn.conversation, queued_at = turn.queued_at, previous = turn.previous, last_event = 1,
  }
  if outcome.row then
    ended.reply, ended.request, ended.fingerprint = outcome.number, turn.request, turn.fingerprint
  else
    ended.error, ended.status = { code = outcome.code, detail = outcome.detail }, outcome.status
  end

  if turn.conversation then
    release_turn(turn, state, outcome)
    ended.last_event = outcome.row and emit(turn, "done", '{"message":' .. outcome.row .. "}")
      or emit(turn, "error", cjson.encode(ended.error))
    redis.call("PEXPIREAT", key.events .. turn.id, integer(math.min(now() + settings.events_millis, expiry(turn))))
  else
    ring(key.turn_bell, turn.id)
  end
  if state == "refused" then count("refusals", outcome.code) end
  if turn.report then
    report_outcome(turn, state, outcome)
    ended.ended_at = now()
  end
  redis.call("SET", key.turn .. turn.id, cjson.encode(ended), "PXAT", integer(expiry(turn)))
end

-- A running turn that its worker gives up ends here if it was cancelled meanwhile.
local function end_if_cancelled(turn)
  if turn.cancel then finish(turn, "cancelled", CANCELLED) end
  return turn.cancel
end

local function is_stale(turn)
  return now() - turn.waiting_since >= settings.wait_millis
end

local function expire(turn)
  local detail = "The turn waited over " .. settings.wait_millis / 1000 .. " seconds (limits.wait_seconds)"
  finish(turn, "expired", { code = "expired", detail = detail })
end
