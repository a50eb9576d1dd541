-- Redis's own time as ISO 8601. Scripts have no `os.date`.

local function iso(millis)
  -- In years that begin on 1 March, the leap day comes last and the months' lengths follow a formula.
  local days = math.floor(millis / 86400000) + 719468
  local year = math.floor((days + 2) / 365.2425) + 1
  local day
  repeat
    year = year - 1
    day = days - (365 * year + math.floor(year / 4) - math.floor(year / 100) + math.floor(year / 400))
  until day >= 0
  local month = math.floor((5 * day + 2) / 153)
  day = day - math.floor((153 * month + 2) / 5) + 1
  local seconds = math.floor(millis / 1000) % 86400
  return string.format("%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", year + math.floor(month / 10), (month + 2) % 12 + 1, day,
    math.floor(seconds / 3600), math.floor(seconds / 60) % 60, seconds % 60, millis % 1000)
end

local timestamp = once(function() return iso(now()) end)
