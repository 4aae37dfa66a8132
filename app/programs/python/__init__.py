"""Runs a script as `python SCRIPT` would, with `import halide` giving our language."""
