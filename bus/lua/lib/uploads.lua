-- An upload belongs to the conversations that attached it, and goes with the last of them.

local function bind_upload(id, conversation_id)
  local upload = load_record(key.upload .. id)
  upload.conversations[conversation_id] = true
  redis.call("SET", key.upload .. id, cjson.encode(upload), "KEEPTTL")
  redis.call("SADD", key.uploads .. conversation_id, id)
  -- It must outlast the turn's wait. GT leaves alone an upload that is already kept for good.
  redis.call("PEXPIRE", key.upload .. id, settings.upload_millis, "GT")
  redis.call("PEXPIRE", key.blob .. id, settings.upload_millis, "GT")
end

local function keep_upload(id)
  redis.call("PERSIST", key.upload .. id)
  redis.call("PERSIST", key.blob .. id)
end

local function release_uploads(conversation_id)
  for _, id in ipairs(redis.call("SMEMBERS", key.uploads .. conversation_id)) do
    local upload = load_record(key.upload .. id)
    if upload then
      upload.conversations[conversation_id] = nil
      if next(upload.conversations) then
        redis.call("SET", key.upload .. id, cjson.encode(upload), "KEEPTTL")
      else
        redis.call("UNLINK", key.upload .. id, key.blob .. id)
      end
    end
  end
  redis.call("UNLINK", key.uploads .. conversation_id)
end
