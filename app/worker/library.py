"""The request that builds a library."""

from __future__ import annotations

from dataclasses import dataclass

from ..library.results import BuiltLibrary, LibraryOrder
from ..profiler.options import Options
from ..programs import Program
from .messages import Context, Request
from .restarts import checking_for_restart


@dataclass(frozen=True)
class BuildLibrary(Request[BuiltLibrary]):
    """It runs the program again, since a profile keeps no list of a function's arguments."""

    script: Program
    order: LibraryOrder

    def perform(self, context: Context) -> BuiltLibrary:
        from ..library.building import build_library

        with checking_for_restart(context):
            return build_library(self.script, self.order, Options(progress=context.progress))
