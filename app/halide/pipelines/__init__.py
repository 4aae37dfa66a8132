"""Pipelines: copying them for the compiler, and running them."""
