"""Whose machine code decides: what goes into a program is judged by the compiler that builds it."""

from __future__ import annotations

from ..libhalide.installation import is_installed
from ..profiler.target_table import DEFAULT_TARGET, HALIDE_TARGET
from ..programs.capture import Capture


def default_judge(capture: Capture) -> str:
    """The target to measure on, where the user names none."""
    return HALIDE_TARGET if capture.imports_halide and is_installed() else DEFAULT_TARGET
