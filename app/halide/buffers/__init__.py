"""Buffers, and the arguments of a pipeline."""
