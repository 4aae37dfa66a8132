"""Recorders that several targets share."""
