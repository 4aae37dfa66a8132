"""On the host: runs one command line of Lanescope's, and sends back what it prints and writes."""

from __future__ import annotations

import codecs
import contextlib
import os
import signal
import sys
import tempfile
import threading
import tty
from collections.abc import Callable
from pathlib import Path

from ..base.processes import Child
from . import returns, wire
from .files import digest_of
from .mirror import inside


class WholePaths:
    """Holds back the start of the mirror's path, so that the client never gets it in two parts."""

    def __init__(self, root: str) -> None:
        self._root, self.held = f"{root}/C/", ""

    def add(self, text: str) -> str:
        text = self.held + text
        sizes = range(len(self._root) - 1, 0, -1)
        size = next((each for each in sizes if text.endswith(self._root[:each])), 0)
        text, self.held = text[: len(text) - size], text[len(text) - size :]
        return text


class RunningCommand:
    def __init__(
        self,
        command: wire.Command,
        root: Path,
        tell: Callable[[wire.Notice, bytes], object],
        give: Callable[[bool, object], object],
    ) -> None:
        self._root, self._tell, self._give = root, tell, give
        self._outputs = [inside(root, name) for name in command.outputs]
        for folder in (inside(root, command.folder), *(each.parent for each in self._outputs)):
            folder.mkdir(parents=True, exist_ok=True)
        self._before = [_version_of(each) for each in self._outputs]
        self._returned = tempfile.NamedTemporaryFile(dir=root)  # noqa: SIM115
        # Where the user has a terminal, so has the command, for its colours and progress bars.
        streams = [os.openpty() if is_terminal else os.pipe() for is_terminal in command.terminals]
        for _, far in streams:
            if os.isatty(far):
                tty.setraw(far)
        variables = {"COLUMNS": str(command.columns), "PYTHONIOENCODING": "utf-8:backslashreplace"}
        self._child = Child(
            [sys.executable, "-P", "-m", "lanescope", *command.words],
            stdout=streams[0][1],
            stderr=streams[1][1],
            env=variables | {returns.VARIABLE: self._returned.name},
            cwd=command.folder,
        )
        self._readers = []
        for number, (near, far) in enumerate(streams):
            os.close(far)
            self._readers.append(threading.Thread(target=self._forward, args=(near, number == 1)))
        for thread in (*self._readers, threading.Thread(target=self._finish)):
            thread.start()

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            os.kill(self._child.pid, signal.SIGINT)

    def _forward(self, stream: int, is_error: bool) -> None:
        decoder, paths = (
            codecs.getincrementaldecoder("utf-8")("replace"),
            WholePaths(str(self._root)),
        )
        with contextlib.suppress(OSError):  # how a terminal ends
            while data := os.read(stream, 1 << 16):
                self._tell(wire.Printed(paths.add(decoder.decode(data)), is_error), b"")
        self._tell(wire.Printed(paths.held, is_error), b"")

    def _finish(self) -> None:
        self._child.wait()
        status = self._child.close()
        for reader in self._readers:
            reader.join(wire.SILENCE_SECONDS)
        with self._returned, open(self._returned.name, "rb") as file:
            for value in returns.handed_back(file):
                self._give(False, value)
        for number, (path, before) in enumerate(zip(self._outputs, self._before, strict=True)):
            if _version_of(path) not in (None, before):
                self._tell(wire.Written(number), path.read_bytes())
        self._give(True, status if status >= 0 else 128 - status)


def _version_of(path: Path) -> tuple[str, int] | None:
    return (digest_of(path), path.stat().st_mtime_ns) if path.is_file() else None
