"""Scheduled jobs: their slots, their commands, and the worker that runs them on arq."""
