-- Which brains have workers, and which are failing or cooling down.

local roster = once(function()
  local stored = salvage(load_record, key.roster) -- the next heartbeats make up for a damaged one
  if type(stored.brains) == "table" and type(stored.workers) == "table" then return stored end
  return { workers = {}, brains = {} }
end)

local function save_roster()
  later.hooks.roster = function() redis.call("SET", key.roster, cjson.encode(roster())) end
end

local function served_within(name, millis)
  local brain = roster().brains[name]
  return brain ~= nil and now() - brain.seen_at <= millis
end

local function is_served(name)
  return served_within(name, settings.unserved_millis)
end

local function is_cooling(name)
  local cooldown = (roster().brains[name] or {}).cooldown
  return cooldown ~= nil and cooldown.ends_at > now()
end

local function note_answer(name, model)
  local stored = redis.call("GET", key.roster) or ""
  local function holds(field) return string.find(stored, field, 1, true) end
  if not (holds('"cooldown"') or holds('"fault"') or holds('"refusals"')) then return end -- spares parsing it
  local brain = roster().brains[name]
  if not (brain and (brain.cooldown or brain.fault or brain.refusals)) then return end
  brain.cooldown, brain.refusals = nil, nil
  -- The fault may lie in the brain's own model, which a turn that names one need not have tried.
  if not (model and brain.fault and brain.fault.code == "brain_misconfigured") then brain.fault = nil end
  save_roster()
end

local function waiting_in_all()
  local total = 0
  for name in pairs(roster().brains) do total = total + redis.call("ZCARD", key.waiting .. name) end
  return total
end
