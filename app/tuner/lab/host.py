"""The process that runs the script once, and then forks a trial process whenever asked."""

from __future__ import annotations

import contextlib
import gc
import os
import resource
import signal
import site
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, NoReturn

from ...base.errors import CompilerFault, LanescopeError
from ...base.processes import die_with_parent
from ...engine.runtime.messages import muted
from ..trials import Job, Outcome
from .checking import Difference, difference_from, save_reference
from .engines import Engine, engine_for

_FEWEST_RUNS, _MOST_RUNS = 3, 200


def main() -> NoReturn:
    die_with_parent(int(sys.argv[2]))
    connection = Connection(int(sys.argv[1]))
    job, as_written, folder = connection.recv()
    for packages in job.packages:
        site.addsitedir(packages)
    try:
        engine = engine_for(job.target.partition(":")[0])
        engine.attach(job, as_written, lambda engine: _host(engine, job, folder, connection))
    except LanescopeError as error:
        connection.send(error)
    sys.exit(1)


def _host(engine: Engine, job: Job, folder: Path, connection: Connection) -> NoReturn:
    sys.stdout.flush()
    warnings.simplefilter("ignore")
    connection.send((engine.outline(), engine.is_reusable))
    gc.freeze()
    with contextlib.suppress(EOFError, OSError):
        while True:
            ended = connection.recv()
            if ended is not None:
                os.kill(ended, signal.SIGKILL)
                connection.send(os.waitstatus_to_exitcode(os.waitpid(ended, 0)[1]))
                continue
            handle = recv_handle(connection)
            parent = os.getpid() if engine.can_fork() else os.getppid()
            child = os.fork() if engine.can_fork() else os.getpid()
            if child:
                connection.send(child)
            if child in (0, os.getpid()):
                connection.close()
                _Server(engine, job, folder, Connection(handle)).serve(parent)
            os.close(handle)
    os._exit(0)


class _Server:
    """A request is the name of a method and its arguments."""

    def __init__(self, engine: Engine, job: Job, folder: Path, connection: Connection) -> None:
        self._engine, self._job, self._folder, self._connection = engine, job, folder, connection

    def serve(self, parent: int) -> NoReturn:
        try:
            die_with_parent(parent)
            self._confine()
            with muted():
                while True:
                    name, *arguments = self._connection.recv()
                    self._connection.send(_attempt(getattr(self, name), arguments))
        finally:
            os._exit(0)

    def _confine(self) -> None:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for stream in (1, 2):
            os.dup2(nowhere, stream)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        page = os.sysconf("SC_PAGE_SIZE")
        with contextlib.suppress(OSError, ValueError):
            # The second half is for its own copy of the script's buffers.
            held = 2 * int(Path("/proc/self/statm").read_text().split()[5]) * page
            more = self._job.memory_bytes or os.sysconf("SC_PHYS_PAGES") * page // 4
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.setrlimit(resource.RLIMIT_DATA, (held + more, hard))
        if not self._job.target.startswith("sim"):  # whose calibration is in the user's cache
            os.environ["LANESCOPE_CACHE_DIR"] = str(self._folder / "cache")

    def hardware(self) -> object:
        return self._engine.hardware()

    def reference(self, text: str) -> None:
        save_reference(self._folder / "reference", self._engine.reference(text))

    def compile(self, text: str | None) -> float:
        return self._engine.compile(text)

    def run(self) -> float:
        return self._engine.run()

    def time(self, seconds: float) -> float:
        with self._engine.steadied():
            return self._median_time(seconds)

    def _median_time(self, seconds: float) -> float:
        """The median of the runs that fit, without the first, which warms the caches."""
        started, times = time.perf_counter(), [self._engine.run()]
        is_long = times[0] > 4 * seconds
        while not is_long and len(times) < _MOST_RUNS:
            times.append(self._engine.run())
            is_enough = len(times) > _FEWEST_RUNS or sum(times) > 3 * seconds
            if is_enough and time.perf_counter() - started > seconds:
                break
        return statistics.median_low(times[1:] or times)

    def check(self, has_floats: bool) -> Difference | None:
        outputs = self._engine.outputs()
        return difference_from(self._folder / "reference", outputs, self._job.tolerance, has_floats)


def _attempt(method: Callable[..., Any], arguments: list[Any]) -> Any:
    """Its result, or the Outcome of a failure."""
    try:
        return method(*arguments)
    except MemoryError:
        return Outcome("unfinished", detail="it needs more memory than a trial may take")
    except CompilerFault as error:
        return Outcome("fault", detail=error.cause)
    except LanescopeError as error:
        return Outcome("refused", detail=f"{error.cause}\n{error.remedy}".strip())
    except Exception as error:
        return Outcome("fault", detail=f"the compiler raised {type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
