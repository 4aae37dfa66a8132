"""Searches for a fast schedule. `lanescope tune` and its files are public; this package is not.

space/ turns choices into schedules, search/ makes the choices, and lab/ measures the schedules.
"""
