"""The HTTP front. It authenticates, validates and enqueues; it admits nothing."""
