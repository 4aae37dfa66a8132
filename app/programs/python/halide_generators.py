"""Profiles a file of generators under the installed Halide, on the inputs that `cpu` would use."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...engine import interception
from ...engine.ir.pipeline import Scalar
from ...engine.runtime.arrays import HostArray
from ...halide.generators.run import run_generators
from ...profiler.calls import Call
from ...profiler.targets.base import Target
from ...profiler.targets.halide import HalideTarget
from ..program import Program
from .runner import run_script

if TYPE_CHECKING:
    from ...engine.launcher import Launcher


class _Rehearsal:
    """An interceptor that keeps each call and runs none."""

    features: frozenset[str] = frozenset()

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        self.calls.append(Call(launcher, arrays, values))


def profile_generators(target: Target, program: Program, name: str | None) -> None:
    """Our language reads the file's estimates and inputs."""
    if not isinstance(target, HalideTarget) or not target.has_only_generators():
        return
    rehearsal, args = _Rehearsal(), program.for_generators
    with interception.intercepting(rehearsal), contextlib.redirect_stdout(io.StringIO()):
        run_script(
            program.path,
            program.arguments,
            program.texts,
            then=lambda namespace: run_generators(namespace, args, name),
        )
    given = dict(arg.split("=", 1) for arg in args)
    for call in rehearsal.calls:
        target.call_generator(call, given)
