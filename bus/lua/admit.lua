-- Record the verdicts on the entries that head the inbox, and delete those entries.
-- Call     epoch (at which the facts were read), verdicts (in inbox order), brains (name -> fallback, advice)
-- Returns  for each verdict "admitted" | "resent" | "id_in_use" | "invalid" | a refusal's code;
--          or nil, having written nothing, if the facts changed or another worker came first
-- include admit_turn admit_report

local function admit_invalid(verdict)
  local about = verdict.invalid
  bury(about, nil, now() + settings.turn_millis)
  if verdict.claimed_id then
    -- Someone may be waiting on this id.
    local owned, reserved = owns_id(verdict.claimed_id, verdict.entry)
    if owned and reserved then finish(reserved, "refused", { status = 422, code = about.code, detail = about.detail }) end
  end
  return "invalid"
end

return each(function(call)
  local head = redis.call("XRANGE", key.inbox, "-", "+", "COUNT", 1)[1]
  if not head or head[1] ~= call.verdicts[1].entry then return nil end
  if (redis.call("GET", key.epoch) or "0") ~= call.epoch then return nil end

  even_when_full()
  local results, entries = {}, {}
  for i, verdict in ipairs(call.verdicts) do
    entries[i] = verdict.entry
    if verdict.invalid then
      results[i] = admit_invalid(verdict)
    elseif verdict.turn then
      results[i] = admit_turn(verdict, call.brains)
    else
      results[i] = admit_report(verdict)
    end
  end
  call_with_many("XDEL", key.inbox, entries)
  return results
end)
