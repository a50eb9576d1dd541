"""Strikes a real deployment with faults while it is under load, then checks every promise. See docs/guarantees.md."""
