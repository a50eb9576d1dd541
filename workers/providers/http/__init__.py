"""HTTP to a provider: connections, framing, and what an error means."""
