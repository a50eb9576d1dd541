"""One module per wire protocol, on shared plumbing. The catalog imports each when a brain first needs it."""
