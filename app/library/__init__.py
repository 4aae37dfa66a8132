"""Builds a pipeline into a static library that takes the place of Halide's own output."""
