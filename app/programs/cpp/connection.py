"""A program that runs under the shim: its messages, and its memory while it waits."""

from __future__ import annotations

import ctypes
import socket
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ...base.processes import Child, Stream
from . import messages
from .messages import Message, Stretch

_MOST_STRETCHES = 1 << 16  # in one request
_SHORTEST_STRETCH = 4096  # shorter rows are fetched with the gaps between them


class ProgramEnded(Exception):
    """It went while its memory was being read. Its exit status says why."""


class Connection:
    """Use it in a `with` block, which kills a program that has not ended."""

    def __init__(
        self,
        command: Sequence[str | Path],
        folder: Path | None,
        environment: Mapping[str, str],
        stdin: Stream = None,
    ) -> None:
        self._socket, far = socket.socketpair()
        with far:
            variables = {**environment, "LANESCOPE_SOCKET": str(far.fileno())}
            self._child = Child(
                command, stdin=stdin, pass_fds=[far.fileno()], env=variables, cwd=folder
            )
        self._reader = self._socket.makefile("rb")

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.close()
        self._reader.close()
        self._socket.close()

    @property
    def process_id(self) -> int:
        return self._child.pid

    def messages(self) -> Iterator[Message]:
        """Until the program ends. After one that shares memory, it waits for `resume`."""
        try:
            while (line := self._reader.readline()).endswith(b"\n"):
                yield messages.decode(line)
        except ConnectionError:
            return

    def wait(self) -> int:
        return self._child.wait()

    def resume(self) -> None:
        self.send([])

    def send(self, words: Sequence[str]) -> None:
        encoded = [word.encode(errors="surrogateescape") for word in words]
        sized = (struct.pack("Q", len(each)) + each for each in encoded)
        self._write(struct.pack("Q", len(encoded)) + b"".join(sized))

    def read(self, stretch: Stretch) -> bytes:
        self._write(struct.pack("QQQ", 1, *stretch))
        data = bytearray(stretch.size)
        self._read_into(memoryview(data))
        return bytes(data)

    def fill(self, view: np.ndarray, shift: int) -> None:
        """Fetches the elements of `view`, which the program has `shift` bytes further on.

        Narrow gaps between them are written too, so they must be part of the same memory.
        """
        if not view.size:
            return
        axes = sorted(
            (abs(step), count) for step, count in zip(view.strides, view.shape, strict=True)
        )
        length = view.itemsize
        while axes and axes[0][0] <= max(length, _SHORTEST_STRETCH):
            step, count = axes.pop(0)
            length += step * (count - 1)
        starts = np.array([np.lib.array_utils.byte_bounds(view)[0]], np.int64)
        for step, count in axes:
            starts = (starts + step * np.arange(count)[:, None]).reshape(-1)
        for first in range(0, len(starts), _MOST_STRETCHES):
            batch = starts[first : first + _MOST_STRETCHES]
            pairs = np.stack([batch + shift, np.full_like(batch, length)], axis=1)
            self._write(struct.pack("Q", len(batch)) + pairs.tobytes())
            for start in batch.tolist():
                self._read_into(memoryview((ctypes.c_char * length).from_address(start)))

    def _write(self, data: bytes) -> None:
        try:
            self._socket.sendall(data)
        except ConnectionError:
            raise ProgramEnded from None

    def _read_into(self, memory: memoryview) -> None:
        try:
            is_whole = self._reader.readinto(memory) == memory.nbytes
        except ConnectionError:
            is_whole = False
        if not is_whole:
            raise ProgramEnded
