"""Runs a script as `python SCRIPT` would, with `import halide` giving our language."""

from .runner import profile_script, run_script

__all__ = ["profile_script", "run_script"]
