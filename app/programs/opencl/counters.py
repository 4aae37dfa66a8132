"""Samples the GPU's counters while a plain program runs, from its first launch on."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

from ...base.errors import LanescopeError
from ...engine.runtime.nvidia.sampler import Sampler, Samples
from ...engine.runtime.opencl.commands import Activity, Command, DeviceFacts
from ...engine.runtime.opencl.layer import Layer
from ...engine.runtime.opencl.layer_log import read_logs
from ...profiler.recorders.device.sampling import MOST_SAMPLES, require_nvidia

_INTERVAL = 10_000  # nanoseconds
_PAUSE = Activity("build", "start sampling", note="by the profiler, and left out of the time")


class ProgramCounters:
    """The program runs once, so there is one pass. A failure is kept, and never reaches it."""

    def __init__(self, interval: int | None) -> None:
        self._interval = interval or _INTERVAL
        self._sampler: Sampler | None = None
        self._lock = threading.Lock()
        self.device: DeviceFacts | None = None
        self.pause: Command | None = None  # for which the first launch was held up
        self.failure: LanescopeError | None = None
        self.samples: Samples | None = None
        with self._keeping_failures():
            self._sampler = Sampler()

    def begin(self, find_device: Callable[[], DeviceFacts | None]) -> None:
        with self._lock:
            if self.pause:
                return
            called = time.perf_counter_ns()
            self.device = find_device()
            with self._keeping_failures():
                uuid = self.device and require_nvidia(self.device)
                if self._sampler and uuid:
                    self._sampler.open(uuid)
                    self._sampler.prepare(0, self._interval, MOST_SAMPLES)
                    self._sampler.start()
            self.pause = Command(_PAUSE, called, time.perf_counter_ns(), 0)

    def end(self) -> None:
        if self._sampler:
            with self._sampler, self._keeping_failures():
                if self.device and not self.failure:
                    self.samples = self._sampler.stop()

    @contextlib.contextmanager
    def under(self, layer: Layer) -> Iterator[None]:
        """For another process, whose layer waits at the gate before its first launch."""

        def last_device() -> DeviceFacts | None:
            return next(reversed(read_logs(layer.logs()).devices.values()), None)

        def serve() -> None:
            with open(layer.gate, "wb"):
                try:
                    if not has_ended:
                        self.begin(last_device)
                finally:
                    layer.gate.unlink()

        has_ended = False
        os.mkfifo(layer.gate)
        (thread := threading.Thread(target=serve, daemon=True)).start()
        try:
            yield
        finally:
            has_ended = True  # perhaps with no launch, and the thread still at the gate
            with contextlib.ExitStack() as stack:
                with contextlib.suppress(FileNotFoundError):
                    stack.callback(os.close, os.open(layer.gate, os.O_RDONLY | os.O_NONBLOCK))
                thread.join()
            self.end()

    @contextlib.contextmanager
    def _keeping_failures(self) -> Iterator[None]:
        try:
            yield
        except LanescopeError as error:
            self.failure = error
