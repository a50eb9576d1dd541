-- The frame of every script. `key` and `settings` are defined above it by bus/redis/scripts.py.
--
-- One run serves all the calls that a process made to the script in one tick of its event loop. Writes that can be
-- merged across those calls wait in `later` until the end of the run.

local ROOM = "chief"
local later = { sets = {}, counts = {}, bells = {}, hooks = {} }

local function once(compute)
  local value
  return function()
    if value == nil then value = compute() end
    return value
  end
end

local now_micros = once(function()
  local time = redis.call("TIME")
  return time[1] * 1000000 + time[2]
end)

local now = once(function() return math.floor(now_micros() / 1000) end)

-- A full Redis refuses a script only at its first write, and only if that write needs memory.
local function even_when_full()
  redis.call("DEL", key.prefix)
end

-- `unpack` overflows Lua's stack past a few thousand values.
local function call_with_many(command, name, values)
  for first = 1, #values, 1000 do
    redis.call(command, name, unpack(values, first, math.min(first + 999, #values)))
  end
end

-- Lua and Redis print a number as a float, which costs more than most commands.
local function integer(number)
  return string.format("%d", number)
end

local function load_record(name)
  local json = redis.call("GET", name)
  return json and cjson.decode(json) or nil, json
end

local function merge_into(group, name, member, value)
  group[name] = group[name] or {}
  group[name][member] = value
end

-- A score of false removes the member.
local function score_later(set, member, score) merge_into(later.sets, set, member, score) end
local function set_timer(kind, id, due) score_later(key.timers, kind .. ":" .. id, due) end
local function ring(channel, name) merge_into(later.bells, channel, name, true) end

local function count(metric, label, brain, amount)
  local field = metric .. ":" .. label .. ":" .. (brain or "")
  later.counts[field] = (later.counts[field] or 0) + (amount or 1)
end

-- Makes admission read its facts again, and each open stream check again that it may be seen.
local function bump_epoch()
  redis.call("INCR", key.epoch)
end

local function write_scores(set, scores)
  local added, removed = {}, {}
  for member, score in pairs(scores) do
    if score then
      added[#added + 1] = integer(score)
      added[#added + 1] = member
    else
      removed[#removed + 1] = member
    end
  end
  call_with_many("ZADD", set, added)
  call_with_many("ZREM", set, removed)
end

local function size_of(value)
  if type(value) ~= "table" then return type(value) == "string" and #value or 0 end
  local size = 0
  for i = 1, #value do size = size + size_of(value[i]) end
  return size
end

-- A run ends early once its results are large. The caller sends again the calls that got no result.
local function each(transition)
  local results, size = {}, 0
  for i, argument in ipairs(ARGV) do
    if i > 1 then size = size + size_of(results[i - 1]) end -- late, so that a lone result is never measured
    if size >= settings.batch_bytes then break end
    results[i] = transition(cjson.decode(argument)) or false
  end

  for _, hook in pairs(later.hooks) do hook() end
  for set, scores in pairs(later.sets) do write_scores(set, scores) end
  for field, amount in pairs(later.counts) do redis.call("HINCRBY", key.counters, field, amount) end
  for channel, rung in pairs(later.bells) do
    local names = {}
    for name in pairs(rung) do names[#names + 1] = name end
    redis.call("PUBLISH", channel, table.concat(names, " "))
  end
  return results
end
