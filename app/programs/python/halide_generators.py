"""Profiles a file of generators under the installed Halide, on the inputs that `cpu` would use."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...engine.ir.pipeline import Scalar
from ...engine.runtime import interception
from ...engine.runtime.arrays import HostArray
from ...halide.generators.run import run_generators
from ...profiler.calls import Call
from ...profiler.targets.base import Target
from ...profiler.targets.halide import HalideTarget

if TYPE_CHECKING:
    from ...engine.runtime.launcher import Launcher


class _Rehearsal:
    """An interceptor that keeps each call and runs none."""

    features: frozenset[str] = frozenset()

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        self.calls.append(Call(launcher, arrays, values))


def profile_generators(
    target: Target, run_again: Callable[..., object], args: Sequence[str], name: str | None
) -> None:
    """`run_again` is `run_script` for the file: our language reads its estimates and inputs."""
    if not isinstance(target, HalideTarget) or not target.has_only_generators():
        return
    rehearsal = _Rehearsal()
    with interception.intercepting(rehearsal), contextlib.redirect_stdout(io.StringIO()):
        run_again(then=lambda namespace: run_generators(namespace, args, name))
    given = dict(arg.split("=", 1) for arg in args)
    for call in rehearsal.calls:
        target.call_generator(call, given)
