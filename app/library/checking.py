"""Runs our code and Halide's as C would, to see whether ours is right and which is faster."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..base.errors import HalideError, LanescopeError
from ..engine.runtime.messages import muted
from ..measure.outputs import OutputCheck, compare_outputs, computes_with_floats
from ..measure.timing import Contender, in_turns, speedup_of
from ..profiler.crowding import Crowding
from ..profiler.options import Options
from ..profiler.target_table import DEFAULT_TARGET, HALIDE_TARGET
from ..profiler.targets import open_target
from .assembly import Assembler
from .caller import Caller
from .interface import Case
from .results import ShapeReport
from .tables import CompiledVariant, LevelCode
from .variants import describe

_SECONDS, _FEWEST_ROUNDS, _LONG_SECONDS = 0.5, 8, 3.0  # of timing, for one shape


class Checker:
    def __init__(self, assembler: Assembler, is_timed: bool) -> None:
        self._assembler, self._is_timed = assembler, is_timed
        self._interface, self._toolchain = assembler.interface, assembler.toolchain
        self._has_floats = computes_with_floats(self._interface.pipeline)
        self.was_busy = False  # other work kept our threads from the cores while they were timed
        self._halides: dict[str, Path] = {}  # programs, by the level's name

    def can_run(self, code: LevelCode) -> bool:
        return code.level.runs_here or bool(self._toolchain.emulator)

    def judge(self, code: LevelCode, ours: CompiledVariant) -> ShapeReport:
        """Each side is linked alone, so that neither can stand in for the other."""
        case = ours.variant.case
        shape = describe(self._interface, case, ours.variant.fixed)

        def report(is_ours: bool, output: str, *seconds: float) -> ShapeReport:
            return ShapeReport(shape, code.level.target, is_ours, output, *seconds)

        if not self.can_run(code):
            lack = "this CPU lacks its instructions"
            why = lack if code.level.is_native else f"qemu-{code.level.machine} is not installed"
            return report(True, f"Not checked, as {why}")
        with contextlib.ExitStack() as stack:
            theirs = code.general and stack.enter_context(self._caller(self._general(code), case))
            try:
                expected = theirs.outputs() if theirs else self._profiled(case, DEFAULT_TARGET)
            except HalideError as error:
                return report(False, f"The call fails: {error.cause}")
            if theirs and case.call.recipe:  # Halide's general code is of our form of the pipeline
                self._require_same(self._profiled(case, HALIDE_TARGET), expected)
            alone = code._replace(general=None, variants=[ours])
            caller = stack.enter_context(self._caller(self._program([alone]), case))
            try:
                check = self._compare(expected, caller.outputs())
            except LanescopeError as error:
                check = OutputCheck("different", error.cause)
            if not check.is_right:
                return report(False, f"Lanescope's code is wrong: {check.detail}")
            whose = "Halide's" if theirs else "that of `lanescope run`"
            output = f"The output matches {whose}" + f" ({check.detail})" * bool(check.detail)
            if not code.level.is_native:
                return report(True, f"{output}, under qemu")
            if not self._is_timed:
                return report(True, output)
            if not theirs:
                return report(True, output, caller.turn(_SECONDS / 4))
            crowding = Crowding(caller.process)
            speedup = speedup_of(_rounds(theirs, caller))
            self.was_busy |= crowding.is_high()
            return report(speedup.new <= speedup.old, output, speedup.new, speedup.old)

    def check_whole(self, archive: Path, levels: Sequence[LevelCode]) -> None:
        """That the finished library links, and that its dispatch serves a call."""
        program = self._assembler.program(archive)
        if code := next(filter(self.can_run, levels), None):
            for each in code.variants[:1]:
                with self._caller(program, each.variant.case) as caller:
                    caller.outputs()

    def _general(self, code: LevelCode) -> Path:
        if code.level.name not in self._halides:
            self._halides[code.level.name] = self._program([code._replace(variants=[])])
        return self._halides[code.level.name]

    def _program(self, levels: Sequence[LevelCode]) -> Path:
        return self._assembler.program(self._assembler.archive(levels))

    def _caller(self, program: Path, case: Case) -> Caller:
        return Caller(self._toolchain, program, self._interface, [case])

    def _profiled(self, case: Case, target: str) -> list[np.ndarray]:
        """The outputs that `lanescope run` would see."""
        call = case.call
        if target == DEFAULT_TARGET:
            call = call.with_features(frozenset({"host"}))
        with muted():
            return Contender(open_target(Options(target)), call).outputs()

    def _compare(self, expected: list[np.ndarray], found: list[np.ndarray]) -> OutputCheck:
        return compare_outputs(expected, found, self._has_floats)

    def _require_same(self, own: list[np.ndarray], rebuilt: list[np.ndarray]) -> None:
        check = self._compare(own, rebuilt)
        if not (check.is_right or check.may_be_rounding):
            raise LanescopeError(
                f"as Lanescope rebuilds the program's pipeline, {check.detail}",
                remedy="This is a fault in Lanescope. Use Halide's own output.",
            )


def _rounds(theirs: Caller, ours: Caller) -> list[list[float]]:
    started, rounds = time.perf_counter(), []
    for times in in_turns([theirs.turn, ours.turn]):
        rounds.append(times)
        elapsed = time.perf_counter() - started
        if elapsed > _SECONDS and len(rounds) >= (2 if elapsed > _LONG_SECONDS else _FEWEST_ROUNDS):
            break
    return rounds
