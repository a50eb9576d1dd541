"""Answering admitted turns."""
