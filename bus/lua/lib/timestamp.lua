-- Redis's own time as ISO 8601. Scripts have no `os.date`.

local function days_in_month(year, month)
  if month ~= 2 then return 30 + (month + math.floor(month / 8)) % 2 end
  return (year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)) and 29 or 28
end

local function iso(millis)
  local days, year, month = math.floor(millis / 86400000), 1970, 1
  -- Whole leap cycles are skipped; every fourth year leaps until 2100.
  local cycles = math.min(math.floor(days / 1461), 32)
  days, year = days - cycles * 1461, year + cycles * 4
  while days >= days_in_month(year, month) do
    days = days - days_in_month(year, month)
    year, month = year + math.floor(month / 12), month % 12 + 1
  end
  local seconds = math.floor(millis / 1000) % 86400
  return string.format("%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", year, month, days + 1,
    math.floor(seconds / 3600), math.floor(seconds / 60) % 60, seconds % 60, millis % 1000)
end

local timestamp = once(function() return iso(now()) end)
