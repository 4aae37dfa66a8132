"""Runs a user's program once, and captures the calls of its pipelines."""
