"""Self-contained widgets that show a `Recording`."""
