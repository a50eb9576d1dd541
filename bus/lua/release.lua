-- Give a running turn back unanswered, at no cost to it. One that cannot run again ends here.
-- include finish

local STOPPED = { code = "worker_stopped", detail = "Its worker was stopped, and its brain is not repeatable" }

return each_leased(function(turn)
  local ended = end_unless_resumable(turn, STOPPED)
  if ended then return ended end
  requeue(turn)
  make_ready(turn, true)
  return "handed_back"
end)
