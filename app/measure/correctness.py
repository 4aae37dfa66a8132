"""Checks that a new schedule is right wherever the user's own schedule is right.

A schedule cannot change a result unless buffers overlap. But it can make a call fail, when a tail
reaches outside a buffer, and that shows already in the loop nests. So every call and size is
lowered, which is cheap, and machine code is made for those in place and for a few of the others.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base.errors import LanescopeError
from ..engine.lower import build_program
from ..engine.lower.instrument.counting import Tally
from ..engine.runtime.messages import muted
from ..engine.runtime.opencl import GPU_FEATURES
from ..profiler.calls import Call
from ..profiler.options import Options
from ..profiler.recorders.counts import count_work
from ..profiler.replay import Replay
from ..profiler.target_table import DEFAULT_TARGET, GPU_TARGET, Compiler, with_compiler
from ..profiler.targets import open_target
from ..profiler.targets.base import Target
from .outputs import TOLERANCE, compare_outputs, computes_with_floats
from .sizes import Resizer, separated
from .timing import Contender

Reschedule = Callable[[Call], Call]
RUN_SECONDS = 2.0  # after which further calls that are not in place are only lowered


@dataclass(eq=False)
class _Case:
    call: Call  # under the user's schedule
    is_captured: bool
    is_worth_running: bool = True
    expected: list[np.ndarray] | None = None

    @property
    def where(self) -> str:
        size = " x ".join(str(dim.extent) for dim in self.call.shapes[-1]) or "one value"
        whose = "in the program's call" if self.is_captured else "at the size"
        return f"{whose} of {size}" + ", in place" * self.call.is_in_place


class ScheduleCheck:
    """For one pipeline's captured calls, the costliest first. It checks any number of schedules."""

    def __init__(
        self,
        calls: Sequence[Call],
        target: Target,
        tolerance: float = TOLERANCE,
        reference: Reschedule | None = None,
        skips_first: bool = False,
    ) -> None:
        """`reference` gives a schedule for the CPU, where the user's own may be too slow to run.

        With `skips_first`, the caller compares the outputs of the first call itself.
        """
        self._calls, self._tolerance, self._reference = calls, tolerance, reference
        self._skips_first = skips_first
        self._target = target

    def prepare(self) -> None:
        """Does now what does not depend on the new schedule."""
        deadline = time.perf_counter() + RUN_SECONDS
        with muted():
            for case in self._cases:
                if case.is_worth_running and time.perf_counter() < deadline:
                    with contextlib.suppress(LanescopeError):
                        self._expected(case)

    def expected_outputs(self, call: Call) -> list[np.ndarray]:
        """What a new schedule must give on the target, by the target's own compiler."""
        return self._expected_on(call, self._target.traits.compiler)

    def _expected_on(self, call: Call, compiler: Compiler) -> list[np.ndarray]:
        """In place, only the user's own schedule says what is meant, unless its tails overlap."""
        if call.is_in_place:
            return self._outputs(separated(call) if _overlaps(call) else call, compiler)
        if self._reference is not None:
            call = self._reference(call).with_features(call.features - GPU_FEATURES)
        return self._outputs(call, compiler)

    def _outputs(self, call: Call, compiler: Compiler = "lanescope") -> list[np.ndarray]:
        """From a native run. A schedule means the same to both compilers, and ours is quicker."""
        where = DEFAULT_TARGET
        if call.features & GPU_FEATURES:
            where = (
                self._target.options.target if self._target.traits.runs_on == "gpu" else GPU_TARGET
            )
        target = open_target(Options(with_compiler(where, compiler) or where))
        return Contender(target, call).outputs()

    def problem_with(self, reschedule: Reschedule, is_thorough: bool = True) -> str | None:
        """Such as "at the size of 7 x 5, it is refused: ...". None if it is right.

        Unless it `is_thorough`, only the calls that are in place are run.
        """
        with muted():
            changed = []
            for case in self._cases:
                try:
                    changed.append(call := reschedule(case.call))
                    build_program(call.pipeline, call.shapes, call.values)
                except LanescopeError as error:
                    return _refusal(case, error)
            deadline = time.perf_counter() + RUN_SECONDS * is_thorough
            for case, call in zip(self._cases, changed, strict=True):
                if call.is_in_place or (case.is_worth_running and time.perf_counter() < deadline):
                    try:
                        if problem := self._wrong_result(case, call):
                            return f"{case.where}, {problem}"
                    except LanescopeError as error:
                        return _refusal(case, error)
        return None

    @cached_property
    def _cases(self) -> list[_Case]:
        first, *others = self._calls
        captured = [_Case(first, True, not self._skips_first)]
        captured += [_Case(call, True) for call in reversed(others)]
        resized = []
        for call in dict.fromkeys([first, next((c for c in self._calls if c.is_in_place), first)]):
            resizer = Resizer(call)
            sizes = resizer.small(), resizer.smallest(), resizer.nearly_whole()
            found = {each.shapes: each.kept() for each in sizes if each is not None}
            resized += [_Case(each, False, not n) for n, each in enumerate(found.values())]
        return [*captured[:1], *filter(self._is_right_as_written, resized), *captured[1:]]

    def _is_right_as_written(self, case: _Case) -> bool:
        """In place, the user's own schedule may read what it has already written."""
        if not case.call.is_in_place:
            return True
        try:
            if _overlaps(case.call):
                return False
            apart = self._outputs(separated(case.call))
            return compare_outputs(apart, self._expected(case), tolerance=0).is_right
        except LanescopeError:
            return False

    def _expected(self, case: _Case) -> list[np.ndarray]:
        if case.expected is None:
            case.expected = self._expected_on(case.call, "lanescope")
        return case.expected

    def _wrong_result(self, case: _Case, call: Call) -> str | None:
        if call.is_in_place and (extra := _stores(call) - _stores(case.call)) > 0:
            # Some data would hide this, such as zeros under a gain.
            return f"it computes {extra:,} points of the output a second time, from its own results"
        try:
            expected = self._expected(case)
        except LanescopeError:
            return None  # as where a `require` fails at this size
        found = self._outputs(call)
        has_floats = computes_with_floats(call.pipeline)
        check = compare_outputs(expected, found, has_floats, self._tolerance)
        return None if check.is_right else check.detail


def _stores(call: Call) -> int:
    """How many points the outputs' pure definitions write."""
    counts = count_work(build_program(call.pipeline, call.shapes, call.values), Replay(call))
    return sum(counts[Tally("stores", func.name, 0)] for func in call.pipeline.outputs)


def _overlaps(call: Call) -> bool:
    """Whether tails write some points of an output twice."""
    shapes = dict(zip(call.pipeline.images, call.shapes, strict=True))
    outputs = (shapes[func.outputs[0]] for func in call.pipeline.outputs)
    return _stores(call) > sum(math.prod(dim.extent for dim in shape) for shape in outputs)


def _refusal(case: _Case, error: LanescopeError) -> str:
    return f"{case.where}, it is refused: {error.cause.splitlines()[0]}"
