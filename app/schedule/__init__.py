"""A schedule as data: directives, their registry, names, the printer and schedule files."""
