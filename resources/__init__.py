"""Examples, machine files, icons and themes."""
