"""Lanescope shows why an image or array pipeline is slow."""
