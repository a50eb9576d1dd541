"""chiefbus beside other Redis queues, and against its own targets. Run it with `make bench`."""
