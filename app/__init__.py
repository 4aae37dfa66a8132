"""Lanescope shows why an image or array pipeline is slow."""

__version__ = "0.1.0"
