-- Dead letters: capped in number, and gone when their turn's record goes.
-- include timestamp

local function bury(about, envelope, expires_at)
  about.created_at, about.retryable = timestamp(), envelope ~= nil
  redis.call("HSET", key.letter .. about.id, "about", cjson.encode(about), "envelope", envelope or "")
  redis.call("PEXPIREAT", key.letter .. about.id, expires_at)
  redis.call("ZREMRANGEBYSCORE", key.dead, "-inf", now())
  redis.call("ZADD", key.dead, expires_at, about.id)
  redis.call("PEXPIRE", key.dead, settings.turn_millis + 1000)
  while redis.call("ZCARD", key.dead) > settings.dead_letters do
    redis.call("UNLINK", key.letter .. redis.call("ZPOPMIN", key.dead)[1])
  end
end

local function drop_letter(id)
  redis.call("UNLINK", key.letter .. id)
  redis.call("ZREM", key.dead, id)
end
