"""Deciding what leaves the inbox: the gate, and the worker that applies it."""
