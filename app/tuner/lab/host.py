"""The process that holds the call, and forks a trial process whenever asked."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import statistics
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import NoReturn

import numpy as np

from ...base import system
from ...base.errors import CompilerFault, LanescopeError
from ...base.processes import die_with_parent
from ...engine.runtime.messages import muted
from ...measure.correctness import ScheduleCheck
from ...measure.outputs import OutputCheck, compare_outputs, computes_with_floats
from ...measure.timing import Contender
from ...profiler.calls import Call
from ...profiler.crowding import Crowding
from ...profiler.executable import Hardware
from ...profiler.options import Options
from ...profiler.target_table import on_this_cpu, traits_of
from ...profiler.targets import open_target
from ...profiler.targets.base import Target
from ..space.exact import abridged
from ..trials import CompiledTrial, TrialOutcome, TuningJob


def serve_forks(descriptor: int, folder: Path) -> NoReturn:
    """It is sent a job and the targets of its trials. A request names a target, or a process."""
    connection = Connection(descriptor)
    warnings.simplefilter("ignore")
    with contextlib.suppress(EOFError, OSError):
        job, targets = connection.recv()
        try:
            connection.send(_prepare(job, targets, folder))
        except LanescopeError as error:
            connection.send(LanescopeError(error.cause, error.span, error.remedy))
        gc.freeze()
        while True:
            request, parent = connection.recv(), os.getpid()
            if isinstance(request, int):
                os.kill(request, signal.SIGKILL)
                connection.send(os.waitstatus_to_exitcode(os.waitpid(request, 0)[1]))
                continue
            handle = recv_handle(connection)
            if not (child := os.fork()):
                connection.close()
                _TrialServer(job, request, folder).serve(Connection(handle), parent)
            connection.send(child)
            os.close(handle)
    os._exit(0)


def _prepare(job: TuningJob, targets: list[str], folder: Path) -> list[int]:
    """Does once what every trial needs. Gives the process groups that compile for the trials."""
    size = sum(array.data.nbytes for call in job.calls for array in call.arrays)  # and loads them
    system.spare_core_dumps()
    # No GPU driver survives a fork, so each trial opens its own.
    names = [on_this_cpu(t) if traits_of(t).runs_on == "gpu" else t for t in targets]
    opened = [open_target(Options(name)) for name in names]
    page = os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):
        held = 2 * int(Path("/proc/self/statm").read_text().split()[5]) * page + 2 * size
        more = job.memory_bytes or os.sysconf("SC_PHYS_PAGES") * page // 4
        system.limit_memory(held + more)
    groups = [group for target in opened for group in target.warm_up()]
    if not traits_of(job.target).is_simulated:  # whose calibration is in the user's cache
        os.environ["LANESCOPE_CACHE_DIR"] = str(folder / "cache")
    return groups


class _TrialServer:
    """A request is the name of a method and its arguments."""

    def __init__(self, job: TuningJob, target: str, folder: Path) -> None:
        self._job, self._target_name, self._folder = job, target, folder
        self._calls = list(job.calls)
        self._contenders: list[Contender] = []  # one for each size that is timed
        self._times: list[float] = []  # their latest

    def serve(self, connection: Connection, parent: int) -> NoReturn:
        try:
            die_with_parent(parent)
            nowhere = os.open(os.devnull, os.O_WRONLY)
            for stream in (1, 2):
                os.dup2(nowhere, stream)
            with muted():
                while True:
                    name, *arguments = connection.recv()
                    connection.send(_attempt(partial(getattr(self, name), *arguments)))
        finally:
            os._exit(0)

    @cached_property
    def _target(self) -> Target:
        return open_target(Options(self._target_name))

    @cached_property
    def _call(self) -> Call:
        return self._target.adapted(self._calls[0])

    def hardware(self) -> Hardware:
        return self._target.hardware(self._call)

    def reference(self, text: str) -> None:
        """`text` is a plain schedule for the CPU."""
        check = ScheduleCheck([self._call], self._target, reference=_rescheduler(text))
        for index, output in enumerate(check.expected_outputs(self._call)):
            np.save(self._folder / f"{index}.npy", np.ascontiguousarray(output))

    def compile(
        self, text: str | None, is_whole: bool, size: int | None, launches: bool
    ) -> CompiledTrial:
        """See `LocalLab.start_compiling`."""
        while self._contenders:
            self._contenders.pop().executable.release()
        for given in self._job.searched if size is None else [self._calls[size]]:
            call = self._call if given is self._calls[0] else self._target.adapted(given)
            call = call if text is None else call.rescheduled(text)
            hardware = self._target.hardware(call)
            # Several sizes have no exact branch, and share the object of the whole schedule.
            if not (is_whole or hardware.knows_sizes or self._job.sizes > 1):
                call = abridged(call)
            self._contenders.append(contender := Contender(self._target, call))
            # Other work cannot disturb a model. A driver for the CPU compiles at the first launch.
            is_launched = hardware.kind == "gpu" and (launches or hardware.timing == "on the cores")
            if contender.is_exact or is_launched:
                contender.run()
        first = self._contenders[0].executable
        return CompiledTrial(first.compile_seconds, first.first_run_slack * len(self._contenders))

    def run(self) -> float:
        return self._mean([each.run() for each in self._contenders])

    def time(self, seconds: float) -> float:
        return self._mean([each.turn(seconds) for each in self._contenders])

    def _mean(self, times: list[float]) -> float:
        self._times = times
        return statistics.geometric_mean(max(t, 1e-12) for t in times) if times[1:] else times[0]

    def times(self) -> list[float]:
        return self._times

    def is_crowded(self, seconds: float) -> bool:
        crowding = Crowding()
        self.time(seconds)
        return crowding.is_high()

    def check(self) -> OutputCheck:
        """Of the first call. The verifier checks the others."""
        found = self._contenders[0].outputs()
        expected = [np.load(self._folder / f"{n}.npy", mmap_mode="r") for n in range(len(found))]
        return compare_outputs(expected, found, self._has_floats, self._job.tolerance)

    @cached_property
    def _has_floats(self) -> bool:
        return computes_with_floats(self._call.pipeline)

    def add_call(self, call: Call) -> None:
        self._calls.append(call)

    def prepare_checks(self, reference: str) -> None:
        calls, tolerance = [self._target.adapted(call) for call in self._calls], self._job.tolerance
        plain = _rescheduler(reference)
        self._check = ScheduleCheck(calls, self._target, tolerance, plain, skips_first=True)
        self._check.prepare()
        self.hardware()  # starts a GPU's driver now, and not when the budget is nearly spent

    def problem_with(self, text: str, is_thorough: bool) -> str | None:
        return self._check.problem_with(_rescheduler(text), is_thorough)


def _rescheduler(text: str) -> Callable[[Call], Call]:
    return lambda call: call.rescheduled(text)


def _attempt(request: Callable[[], object]) -> object:
    """Its result, or the TrialOutcome of a failure."""
    try:
        return request()
    except MemoryError:
        return TrialOutcome("unfinished", detail="it needs more memory than a trial may take")
    except CompilerFault as error:
        return TrialOutcome("fault", detail=error.cause)
    except LanescopeError as error:
        return TrialOutcome("refused", detail=f"{error.cause}\n{error.remedy}".strip())
    except Exception as error:
        return TrialOutcome("fault", detail=f"the compiler raised {type(error).__name__}: {error}")
