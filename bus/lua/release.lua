-- Give a running turn back unanswered, at no cost to it. A cancelled one ends here.
-- include finish

return each_leased(function(turn)
  if end_if_cancelled(turn) then return "cancelled" end
  requeue(turn)
  make_ready(turn, true)
  return "handed_back"
end)
