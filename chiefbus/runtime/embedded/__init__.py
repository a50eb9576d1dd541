"""The embedded Redis: a child process on a Unix socket, with its files in the data folder."""

from chiefbus.runtime.embedded.server import EmbeddedRedis, find_server

__all__ = ["EmbeddedRedis", "find_server"]
