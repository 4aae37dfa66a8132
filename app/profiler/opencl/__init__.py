"""Turns what ran on an OpenCL device into a Recording, for pipelines and plain programs alike."""
