"""On the host: serves one connection, and ends with it. It outlasts the workers that it starts."""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..base.errors import LanescopeError
from ..profiler.recording import Recording
from ..worker.client import Job, Worker
from ..worker.messages import Request
from ..worker.warm_up import WarmUp
from . import returns, values, wire
from .commands import RunningCommand, WholePaths
from .store import Store


class Agent:
    def __init__(self, channel: wire.Channel) -> None:
        self._channel = channel
        self._due: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._store: Store | None = None
        self._worker = Worker(self._due.put, self._print, WarmUp())
        self._jobs: dict[int, Job[Any]] = {}
        self._commands: dict[int, RunningCommand] = {}

    def serve(self) -> None:
        for work in (self._listen, self._beat, self._watch):
            threading.Thread(target=work, daemon=True).start()
        known = None
        try:
            while act := self._due.get():
                act()
                jobs = self._jobs.items()
                now = next((n for n, job in jobs if self._worker.can_interrupt(job)), None)
                if now != known:
                    self._tell(wire.Interruptible(known := now))
        except (OSError, LanescopeError) as error:
            self._tell(wire.Failed(None, str(error)))
        finally:
            self._worker.close()
            if self._store:
                self._store.close()

    def _listen(self) -> None:
        handled = threading.Semaphore(0)  # or a large file would pile up in memory
        try:
            while True:
                self._due.put(partial(self._handle, *self._channel.receive()))
                self._due.put(handled.release)
                handled.acquire()
        except (EOFError, OSError):
            self._due.put(None)

    def _beat(self) -> None:
        while True:
            time.sleep(wire.BEAT_SECONDS)
            self._tell(wire.Beat())

    def _watch(self) -> None:
        """A line can die without closing, and block all who write. Our children die with us."""
        while not self._channel.is_silent:
            time.sleep(wire.BEAT_SECONDS)
        os._exit(1)

    def _tell(self, notice: wire.Notice, payload: bytes = b"") -> None:
        with contextlib.suppress(OSError):  # the listener ends us
            self._channel.send(wire.encode_notice(notice), payload)

    def _print(self, text: str) -> None:
        self._tell(wire.Printed(self._output.add(text)))

    def _handle(self, header: bytes, payload: bytes) -> None:
        match message := values.load(header):
            case wire.Start(client, environment):
                os.environ.update(environment)
                self._store = Store(Path(sys.prefix).parent / "projects" / client)
                self._output = WholePaths(str(self._store.root))
                self._tell(wire.Started(str(self._store.root)))
            case wire.Offer() if self._store:
                self._tell(wire.Wanted(self._store.wanted(message)))
            case wire.FilePart() if self._store:
                self._store.write(message, payload)
            case wire.Submit(number, wire.Command() as command) if self._store:
                give = partial(self._give, number, returns.KINDS)
                self._commands[number] = RunningCommand(command, self._store.root, self._tell, give)
            case wire.Submit(number, Request() as request, is_background):
                self._submit(number, request, is_background)
            case wire.Control(number) if number in self._commands:
                self._commands[number].interrupt()
            case wire.Control(number, action) if job := self._jobs.get(number):
                if action != "interrupt":
                    self._worker.cancel(job)
                else:
                    self._worker.interrupt(job)

    def _submit(self, number: int, request: Request[object], is_background: bool) -> None:
        def give(is_result: bool, value: object) -> None:
            for part in values.parts_of(value):
                if isinstance(part, Recording):
                    part.images = {}  # they are most of its bytes, and are sent when looked at
            if is_result:
                del self._jobs[number]
            self._give(number, request.kinds(), is_result, value)

        def fail(error: LanescopeError) -> None:
            del self._jobs[number]
            self._tell(wire.Failed(number, error.cause, error.span, error.remedy))

        def report(activity: str, done: float | None) -> None:
            self._tell(wire.Progressed(number, activity, done))

        job = Job(request, partial(give, True), fail, report, partial(give, False), is_background)
        self._jobs[number] = job
        self._worker.submit(job)

    def _give(self, number: int, kinds: Sequence[object], is_result: bool, value: object) -> None:
        try:
            kind, content = values.pack(value, kinds)
        except TypeError as error:
            self._tell(wire.Failed(number, f"internal error: {error}"))
        else:
            self._tell(wire.Value(number, kind, is_result), content)


if __name__ == "__main__":
    # Nothing that prints or reads may get in the way of the messages.
    source, sink = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Agent(wire.Channel(source, sink)).serve()
    os._exit(0)  # its threads may be blocked on the line
