"""Turns runs into recordings, and reads and writes them."""
