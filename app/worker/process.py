"""One worker process, seen from its parent."""

from __future__ import annotations

import codecs
import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from ..base import system
from ..base.processes import PythonChild
from . import messages, server

_OUTPUT_PAUSE = 0.02  # seconds between reads, which slows a script that prints without end


class Output(NamedTuple):
    """Text from the worker's stdout and stderr, in the order that it was written."""

    text: str


class Exit(NamedTuple):
    status: int  # a signal's number, negated, where one ended it
    crash_log: str


class Process:
    """`deliver` is called on another thread with each message, and last with an `Exit`."""

    def __init__(self, deliver: Callable[[Process, object], None], handover: int) -> None:
        self._deliver = deliver
        near_channel, far_channel = system.channel_ends()
        self._channel = system.Channel(near_channel)
        self._output, far_output = os.pipe()
        self._crash_log, far_crash_log = os.pipe()
        passed = far_crash_log, os.dup(handover)
        try:
            self._process = PythonChild(
                server.main,
                far_channel,
                *passed,
                stdout=far_output,
                stderr=far_output,
                pass_fds=[*far_channel, *passed],
                env={"PYTHONIOENCODING": "utf-8:backslashreplace"},
            )
        except OSError:
            self._close_pipes()
            raise
        finally:
            for descriptor in (*far_channel, *passed, far_output):
                os.close(descriptor)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._reader = threading.Thread(target=self._listen, name="worker-reader", daemon=True)
        self._reader.start()

    @property
    def id(self) -> int:
        return self._process.pid

    def send(self, request: object) -> None:
        """Returns at once, even where the worker is not yet reading."""
        parts = messages.encode(request)

        def write() -> None:
            with contextlib.suppress(OSError):  # its death is reported by the reader
                messages.send(self._channel, parts)

        threading.Thread(target=write, name="worker-writer", daemon=True).start()

    def interrupt(self) -> None:
        self._process.interrupt()

    def kill(self) -> None:
        """Ends the worker and every process that its scripts started."""
        self._process.kill()

    def wait(self) -> None:
        self._reader.join(timeout=5)

    def _listen(self) -> None:
        watched = [self._channel.source, self._output]
        with contextlib.suppress(EOFError, OSError):
            # A child of the script may keep the socket open after the worker has died.
            while self._process.poll() is None:
                ready = system.readable(watched, 0.5)
                if self._output in ready and not self._forward_output():
                    watched.remove(self._output)
                if self._channel.source in ready:
                    self._deliver(self, messages.receive(self._channel))
                elif ready:
                    time.sleep(_OUTPUT_PAUSE)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=1)
        self.kill()
        self._forward_output()
        ending = Exit(self._process.close(), self._read_crash_log())
        self._close_pipes()
        self._deliver(self, ending)

    def _forward_output(self) -> bool:
        """Empties the pipe. False once nothing more can come."""
        if (data := system.read_ready(self._output, 1 << 20)) is None:
            return True
        if text := self._decoder.decode(data):
            self._deliver(self, Output(text))
        return bool(data)

    def _read_crash_log(self) -> str:
        return (system.read_ready(self._crash_log, 1 << 16) or b"").decode(errors="replace")

    def _close_pipes(self) -> None:
        self._channel.close()
        for descriptor in (self._output, self._crash_log):
            os.close(descriptor)
