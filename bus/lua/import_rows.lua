-- Add rows from an export, in whole pairs, with the indexes that a commit or a report would have written.
-- Call     conversation and position (as exported), seen (the stored first_row and last_row that the caller compared
--          with, if it is stored), begins (whether it starts with these rows: it is new, or is the empty room),
--          rows (json, role, digest, and a user row's weight)
-- Returns  {"stored"} | {"changed"} | {"claimed", the holder of its client id}
-- include conversations

local function is_as_seen(stored, seen)
  if not stored or not seen then return not stored and not seen end
  return stored.first_row == seen.first_row and stored.last_row == seen.last_row
end

local function add_row(conversation, row)
  local number = conversation.last_row + 1
  conversation.last_row = number
  redis.call("HSET", key.rows .. conversation.id, number, row.json)
  if row.role == "user" then index_pair(conversation, number, row.weight) end
  if row.role == "report" then
    remember_report(row.json)
    if row.digest then redis.call("HSET", key.index .. conversation.id, "report:" .. row.digest, number) end
  elseif row.digest then
    index_rows(conversation, row.digest, number)
  end
end

return each(function(call)
  local exported = call.conversation
  local stored = load_record(key.conversation .. exported.id)
  if not is_as_seen(stored, call.seen) then return { "changed" } end
  if not stored and exported.client_id then
    local holder = redis.call("GET", key.client .. exported.client_id)
    if holder then return { "claimed", holder } end
    redis.call("SET", key.client .. exported.client_id, exported.id)
  end

  local conversation, first_row = stored or exported, exported.first_row
  if call.begins then
    begin_conversation(conversation)
    conversation.created_at, conversation.screen_safe = exported.created_at, exported.screen_safe
    conversation.first_row, conversation.last_row = first_row, first_row - 1
  end
  for _, row in ipairs(call.rows) do add_row(conversation, row) end
  if conversation.screen_safe and not exported.screen_safe then -- the new rows were never marked safe
    conversation.screen_safe = false
    bump_epoch()
    ring(key.turn_bell, "*")
  end
  conversation.title, conversation.updated_at = conversation.title or exported.title, exported.updated_at
  save_conversation(conversation)
  score_later(key.conversations, conversation.id, call.position)
  return { "stored" }
end)
