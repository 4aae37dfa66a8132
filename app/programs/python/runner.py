"""Sets up the interpreter for a script, runs it, and puts everything back."""

from __future__ import annotations

import builtins
import dataclasses
import functools
import linecache
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

from ...profiler.options import RUNNING, Options
from ...profiler.profile import Profile
from ...profiler.session import Session
from ...profiler.target_table import traits_of
from .failures import explain
from .sources import Sources

Unsaved = Mapping[str, str] | Mapping[Path, str]  # text that stands in for a file's


def profile_script(
    path: Path | str,
    options: Options,
    *,
    args: Sequence[str] = (),
    unsaved: Unsaved | None = None,
    schedule: Path | None = None,
    generator_args: Sequence[str] = (),
    live: bool = True,
) -> Profile:
    """Profiles each pipeline that the script realises, or else the generators that it defines.

    Raises LanescopeError. A live profile keeps what `Profile.request` needs.
    """
    schedule_file = schedule
    under_halide = traits_of(options.target).compiler == "halide"
    if schedule is not None and under_halide:
        settings = {**options.settings, "schedule": os.path.abspath(schedule)}
        options, schedule = dataclasses.replace(options, settings=settings), None
    session, profile = Session(options), Profile()
    script = _Script(path, args, unsaved or {})
    with script.environment(under_halide):
        with ExitStack() as stack:
            stack.enter_context(script.explained())
            stack.enter_context(session.listening())
            if schedule is not None:
                from ...halide.schedule_file import applying

                stack.enter_context(applying(Path(os.path.abspath(schedule)), options.pipeline))
            options.progress(RUNNING, None)
            stack.enter_context(script.importing())
            namespace = script.execute()
            if under_halide:
                from .halide_generators import profile_generators

                again = functools.partial(run_script, path, args, unsaved)
                profile_generators(session.target, again, generator_args or args, options.pipeline)
            elif not session.names:
                from ...halide.generators.run import run_generators

                run_generators(namespace, generator_args or args, options.pipeline)
        session.finish(profile, live)
        # A reader needs these texts even where no site lies in them.
        for file in map(os.path.abspath, filter(None, (path, schedule_file))):
            for recording in profile.recordings:
                recording.sources.setdefault(file, "".join(linecache.getlines(file)))
    return profile


def run_script(
    path: Path | str,
    args: Sequence[str] = (),
    unsaved: Unsaved | None = None,
    real_halide: bool = False,
    *,
    around: AbstractContextManager[object] | None = None,
    then: Callable[[dict[str, Any]], object] | None = None,
) -> dict[str, Any]:
    """Runs it with no profile, and returns its globals. Raises LanescopeError.

    `around` is held while it runs, and `then` gets the globals, both in the script's environment.
    """
    script = _Script(path, args, unsaved or {})
    with (
        script.environment(real_halide),
        script.explained(),
        around or nullcontext(),
        script.importing(),
    ):
        namespace = script.execute()
        if then is not None:
            then(namespace)
    return namespace


class _Script:
    def __init__(self, path: Path | str, args: Sequence[str], unsaved: Unsaved) -> None:
        self._argv = [os.fspath(path), *args]
        self._file = os.path.abspath(path)
        self._sources = Sources(Path(path), unsaved)
        self._main = ModuleType("__main__")
        vars(self._main).update(__file__=self._file, __cached__=None, __builtins__=builtins)

    @contextmanager
    def environment(self, real_halide: bool) -> Iterator[None]:
        argv, main = sys.argv, sys.modules["__main__"]
        with nullcontext() if real_halide else our_halide(), self._sources.cached():
            sys.argv, sys.modules["__main__"] = list(self._argv), self._main
            try:
                yield
            finally:
                sys.argv, sys.modules["__main__"] = argv, main

    def importing(self) -> AbstractContextManager[None]:
        """Narrower than `environment`, so that our own late imports meet no neighbours."""
        return self._sources.importable()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise explain(error, self._file) from error

    def execute(self) -> dict[str, Any]:
        code, namespace = self._sources.compile(self._file), vars(self._main)
        former_threads, streams = set(threading.enumerate()), (sys.stdout, sys.stderr)
        process = os.getpid()
        try:
            exec(code, namespace)
            _end_if_forked(process, None)
        except SystemExit as end:
            _end_if_forked(process, end.code)
            if end.code not in (None, 0):
                raise
        finally:
            sys.stdout, sys.stderr = streams
        _await_threads(former_threads)
        return namespace


def _end_if_forked(process: int, status: object) -> None:
    """A child of the script that runs off its end must not go on to write a report."""
    if os.getpid() != process:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status if isinstance(status, int) else status is not None)


def _await_threads(former: set[threading.Thread]) -> None:
    """As Python does before it exits. An executor's idle threads would never end."""
    futures = sys.modules.get("concurrent.futures.thread")
    while waiting := [
        thread
        for thread in threading.enumerate()
        if not thread.daemon and thread not in former and not _serves_executor(thread, futures)
    ]:
        waiting[0].join()


def _serves_executor(thread: threading.Thread, futures: ModuleType | None) -> bool:
    is_manager = type(thread).__module__ == "concurrent.futures.process"
    return is_manager or thread in getattr(futures, "_threads_queues", ())


@contextmanager
def our_halide() -> Iterator[None]:
    from ... import halide
    from ...halide.internal import forget_scripts

    def take_out() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] == "halide"]
        return {name: sys.modules.pop(name) for name in names}

    forget_scripts()
    former = take_out()
    sys.modules["halide"] = halide
    try:
        yield
    finally:
        take_out()
        sys.modules.update(former)
