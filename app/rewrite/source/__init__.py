"""Writes a change of schedule into the program's own Python or C++, without running it."""

from .writer import SourceWriter, WrittenChange

__all__ = ["SourceWriter", "WrittenChange"]
