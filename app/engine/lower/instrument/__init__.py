"""Passes that let a run be observed."""
