"""Measures a fix under the installed Halide, in a process of its own, as Halide may abort."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys

from ...base.errors import LanescopeError
from ...base.processes import die_with_parent
from ...profiler.options import Options
from ...profiler.recording import Recording
from ...profiler.recording.compare import Change, estimate_median
from ...programs import Program, run_program
from ..messages import Context
from ..scripts import isolated
from . import Measurement, TryFixes
from .outputs import compare_outputs
from .trial import pick

_PATIENCE = 120  # seconds


def measure_under_halide(request: TryFixes, old: Program, new: Program) -> Measurement:
    try:
        before, after = (_profile_apart(request, script) for script in (old, new))
        assert before.seconds and after.seconds
        change = Change("", estimate_median(before.seconds), estimate_median(after.seconds))
        if before.output_digest == after.output_digest:
            return Measurement("Halide", change, "same")
        if _profile_apart(request, old).output_digest != before.output_digest:
            return Measurement("Halide", change, detail="the output differs from run to run")
    except LanescopeError as error:
        return Measurement("Halide", detail=error.cause.partition("\n")[0])
    images = list(before.images.values()), list(after.images.values())
    if len(images[0]) == len(images[1]) and (found := compare_outputs(*images))[0] != "same":
        return Measurement("Halide", change, *found)
    return Measurement("Halide", change, "different")


def _profile_apart(request: TryFixes, script: Program) -> Recording:
    question = pickle.dumps((os.getpid(), script, request.pipeline, request.shapes))
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(
            command, input=question, capture_output=True, timeout=_PATIENCE, check=False
        )
    except subprocess.TimeoutExpired:
        raise LanescopeError(f"Halide took more than {_PATIENCE} s") from None
    if done.returncode or not done.stdout:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LanescopeError(f"Halide stopped: {last_words or f'status {done.returncode}'}")
    answer = pickle.loads(done.stdout)
    if isinstance(answer, str):
        raise LanescopeError(answer)
    return answer


def _serve() -> None:
    parent, script, pipeline, shapes = pickle.load(sys.stdin.buffer)
    die_with_parent(parent)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the script's prints
    answer: Recording | str
    try:
        with isolated(script, Context(lambda *_: None, lambda _: None)):
            answer = pick(
                run_program(script, Options("halide", pipeline=pipeline)).profile().recordings,
                shapes,
            )
    except LanescopeError as error:
        answer = error.cause
    with answers, contextlib.suppress(BrokenPipeError):
        pickle.dump(answer, answers)


if __name__ == "__main__":
    _serve()
