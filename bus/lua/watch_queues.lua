-- A door's look at what waits, for as long as no sweep takes one.
-- include peaks

return each(function()
  if math.abs(now() - (roster().swept_at or 0)) > settings.lease_millis / 2 then measure_waiting() end
  return 1
end)
