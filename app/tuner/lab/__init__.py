"""Compiles, checks and times schedules, in processes that can be thrown away."""
