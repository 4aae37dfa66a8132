"""Makes sure that a program's extern functions do in a repeat what they did in the program.

Repeats call them in a shared library of the program's sources, whose `main` never runs. So the
library is given the values that the program's global variables had at the call. What a pointer
leads to cannot be brought along, so the first repeat must also give the program's own outputs.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...base.errors import HalideError, LanescopeError
from ...base.processes import ChildFailed, call_in_child
from ...libhalide.compiler import CompiledRecipe, compile_recipe
from ...libhalide.loading import PipelineFrame, link_pipeline
from ...libhalide.recipes import Externs, Serialized
from ...profiler.calls import Call
from ...profiler.differences import subtract
from ...profiler.replay import Replay
from .connection import Connection
from .messages import RemoteBuffer
from .remote_buffers import RemoteBuffers
from .variables import SharedVariables

_HANDLE = 3  # halide_type_code_t
_PATIENCE, _SLOWDOWN = 60, 10  # seconds, and times the program's own call
# The library is optimised and the program is not, so their floats may round differently.
_FLOAT_ERROR, _SHARE_OFF_BY_ONE = 1e-3, 0.01


@dataclass
class UncheckedCall:
    """One that the program is making."""

    call: Call
    outputs: Sequence[RemoteBuffer]
    with_pointers: list[str]
    started: float


class ProgramExterns:
    def __init__(self, executable: Path, environment: Mapping[str, str]) -> None:
        self._executable, self._environment = executable, environment
        self._variables: dict[bytes, SharedVariables] = {}  # by library
        # By pipeline: how its first call could be repeated, or why it could not.
        self._verdicts: dict[str, Externs | LanescopeError] = {}

    def prepare(
        self, call: Call, outputs: Sequence[RemoteBuffer], connection: Connection
    ) -> Call | UncheckedCall:
        """While the program waits to make the call."""
        if not isinstance(call.recipe, Serialized) or not (externs := call.recipe.externs):
            return call
        if isinstance(verdict := self._verdicts.get(call.name), LanescopeError):
            raise verdict
        if externs.library not in self._variables:
            self._variables[externs.library] = SharedVariables(self._executable, externs.library)
        contents, with_pointers = self._variables[externs.library].read(connection)
        if verdict is None:
            call = _with(call, Externs(externs.library, contents))
            return UncheckedCall(call, outputs, with_pointers, time.monotonic())
        contents = contents if verdict.variables else ()
        return _with(call, Externs(externs.library, contents, verdict.is_checked))

    def checked(self, made: UncheckedCall, connection: Connection) -> Call:
        """While the program waits after the call."""
        call, recipe = made.call.kept(), made.call.recipe
        assert isinstance(recipe, Serialized) and recipe.externs
        patience = _PATIENCE + _SLOWDOWN * (time.monotonic() - made.started)
        remote = RemoteBuffers([each.type for each in call.outputs], made.outputs)
        remote.fetch(connection)
        own = [each.data for each in remote.arrays]
        compiled, problem = replace(compile_recipe(recipe, listings=True), listings=None), ""
        # A flag that says "set up" is better left behind where the pointer that it speaks of is.
        for externs in dict.fromkeys([recipe.externs, Externs(recipe.externs.library)]):
            try:
                runs = call_in_child(
                    _two_runs,
                    *(call, replace(compiled, externs=externs)),
                    name="it",
                    timeout=patience,
                    env=self._environment,
                )
            except ChildFailed as failure:
                problem = problem or ("hangs" if failure.status is None else "crashes")
                continue
            is_same = runs is not None and _agree(own, runs[0])
            if is_same or (runs and not _agree(*runs)):  # as noise does, it varies by itself
                verdict = self._verdicts[call.name] = replace(externs, is_checked=is_same)
                return _with(made.call, verdict)
            problem = problem or ("gives other outputs" if runs else "fails")
        handles = [each.name for each in recipe.inputs if each.type_code == _HANDLE]
        error = self._verdicts[call.name] = _refusal(call, problem, made.with_pointers + handles)
        raise error


def _with(call: Call, externs: Externs) -> Call:
    assert isinstance(call.recipe, Serialized)
    return call.with_recipe(replace(call.recipe, externs=externs))


def _two_runs(call: Call, compiled: CompiledRecipe) -> list[list[np.ndarray]] | None:
    """The outputs of each. None if the pipeline returns an error."""
    replay, runs = Replay(call), []
    frame = PipelineFrame(compiled, link_pipeline(compiled), replay.call.arrays, call.values)
    for _ in range(2):
        replay.reset()
        frame.outputs_changed()
        try:
            frame.run_timed()
        except HalideError:
            return None
        runs.append([each.data.copy() for each in replay.call.outputs])
    return runs


def _agree(expected: Sequence[np.ndarray], found: Sequence[np.ndarray]) -> bool:
    for old, new in zip(map(np.ravel, expected), map(np.ravel, found), strict=True):
        gaps = np.abs(subtract(new, old))
        if old.dtype.kind == "f":
            limit = _FLOAT_ERROR * float(np.abs(old[np.isfinite(old)]).max(initial=0))
        else:
            limit = np.count_nonzero(gaps) <= _SHARE_OFF_BY_ONE * gaps.size
        if not (gaps <= limit).all():
            return False
    return True


def _refusal(call: Call, problem: str, pointers: Sequence[str]) -> LanescopeError:
    lost = "what pointers lead to"
    if pointers:
        lost = f"the memory behind {', '.join(f'`{name}`' for name in pointers)}"
    return LanescopeError(
        f"{call.name} cannot be profiled: a repeat of it {problem}, as its extern functions need"
        " something that the program has set up",
        remedy=f"Repeats get the values of global variables, but not {lost}. Pass that data to"
        " define_extern as a Buffer, or keep it in a global array.",
    )
