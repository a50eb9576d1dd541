-- Read a conversation's record, and a stretch of its rows that is small however large they are.
-- Call     id, first and last (row numbers; by default the record's own), most_rows, most_bytes
-- Returns  {record, position in the list, rows}, or nil if it or one of those rows has been erased

return each(function(call)
  local conversation, record = load_record(key.conversation .. call.id)
  if not conversation then return nil end

  local first, rows, bytes = call.first or conversation.first_row, {}, 0
  for number = first, math.min(call.last or conversation.last_row, first + call.most_rows - 1) do
    local row = redis.call("HGET", key.rows .. call.id, number)
    if not row then return nil end
    rows[#rows + 1], bytes = row, bytes + #row
    if bytes >= call.most_bytes then break end
  end
  return { record, redis.call("ZSCORE", key.conversations, call.id), rows }
end)
