"""Passes that make vector code, and fit it to the machine."""
