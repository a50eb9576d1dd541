"""The plumbing under the bus: connections, keys, scripts and bells."""
