-- The most turns that waited in each minute, in the inbox and in lanes together.
-- include roster

local function raise_peak(waiting)
  local minute = integer(math.floor(now() / 60000))
  local peak = minute .. " " .. integer(waiting)
  local last_minute, most = string.match(redis.call("LINDEX", key.peaks, -1) or "", "^(%d+) (%d+)$")
  if last_minute ~= minute then
    redis.call("RPUSH", key.peaks, peak)
    redis.call("LTRIM", key.peaks, -1441, -1)
  elseif waiting > tonumber(most) then
    redis.call("LSET", key.peaks, -1, peak)
  end
end

-- For a script that has counted already. A lone turn costs no command: if it stays, `measure_waiting` finds it.
local function note_waiting(waiting)
  if waiting > 1 then later.hooks.peak = function() raise_peak(waiting) end end
end

local function measure_waiting()
  local waiting = redis.call("XLEN", key.inbox) + waiting_in_all()
  if waiting > 0 then raise_peak(waiting) end
end
