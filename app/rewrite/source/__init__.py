"""Writes a change of schedule into the program's own Python or C++, without running it."""

from .writer import SourceWriter, Written

__all__ = ["SourceWriter", "Written"]
