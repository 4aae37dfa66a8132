"""Gives a session the calls of pipelines, and of PyOpenCL, that this process makes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ...base.import_watch import on_import
from ...profiler.session import Session
from ...profiler.settings import CounterSettings


@contextmanager
def listening(session: Session) -> Iterator[None]:
    with ExitStack() as stack:
        capture = stack.enter_context(ExitStack())

        def capture_pyopencl() -> None:
            from ..opencl.hooks import capturing  # slow to load

            settings = CounterSettings.of(session.options.settings)
            capture.enter_context(capturing(session.adopt_device_use, settings))

        if session.timed:
            stack.enter_context(on_import("pyopencl", capture_pyopencl))
        stack.enter_context(session.listening())
        yield
