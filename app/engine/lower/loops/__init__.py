"""Passes over scalar loops."""
