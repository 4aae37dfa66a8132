"""Turns lowered programs into text."""
