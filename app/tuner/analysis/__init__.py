"""Turns a pipeline of the language into an Outline. Only the trial processes import this."""
