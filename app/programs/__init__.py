"""Runs a user's program once, to its end. All else works on the calls that it made.

A kind of program is a folder here whose `run.py` has `run(program, session)`. That gives the
session the program's calls, and raises `LanescopeError` if the program fails. The window imports
this package, so the profiler is imported on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ..base import system
from ..base.source import HEADER_SUFFIXES, SOURCE_SUFFIXES
from ..profiler.target_table import DEFAULT_TARGET, HALIDE_TARGET
from .program import Program

if TYPE_CHECKING:
    from ..profiler.options import Options
    from .capture import Capture

__all__ = ["Program", "default_target", "kind_of", "run_program"]

_KINDS = dict.fromkeys(SOURCE_SUFFIXES + HEADER_SUFFIXES, "cpp")  # by the first file's suffix


def kind_of(program: Program) -> str:
    from .opencl.recognition import is_host_program  # its msgspec would slow `lanescope --help`

    if is_host_program(program):
        return "opencl"
    return _KINDS.get(program.path.suffix.lower(), "python")


def default_target(program: Program) -> str:
    """What a C++ program ships is Halide's code."""
    return HALIDE_TARGET if kind_of(program) == "cpp" else DEFAULT_TARGET


def run_program(program: Program, options: Options, timed: bool = True) -> Capture:
    """A program that fails or is stopped keeps the calls that it had made: see `Capture.check`.

    Unless it is `timed`, calls are only kept, and a slow one runs under another schedule.
    """
    from .capture import capture

    if (kind := kind_of(program)) != "python":
        system.require_linux(f"running {program.path.name}")
    return capture(program, options, timed, importlib.import_module(f"{__name__}.{kind}.run").run)
