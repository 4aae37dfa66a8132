"""The calls of the latest runs, so that no later request has to run a program again."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from ..base.errors import LanescopeError

if TYPE_CHECKING:
    from ..profiler.calls import Call
    from ..profiler.profile import Profile
    from ..programs.capture import Capture

_MOST_RUNS, _MOST_BYTES = 8, 96 << 20  # of those before the latest


class HeldRun(NamedTuple):
    capture: Capture
    recorded: list[Call | None]  # the call of each of its recordings

    def call_of(self, recording: int) -> Call:
        if recording >= len(self.recorded) or (call := self.recorded[recording]) is None:
            raise LanescopeError("only a pipeline's call can be repeated without its program")
        return call


class Captures:
    """`handover` is a file that outlives the worker, and carries one run to the next worker."""

    def __init__(self, handover: BinaryIO | None = None) -> None:
        # By token, target and recording.
        self.live: dict[tuple[str, str, int], tuple[Profile, int]] = {}
        self._runs: dict[str, HeldRun] = {}  # by token, the latest last
        self._handover, self._handed_over = handover, ""

    def add(self, token: str, run: HeldRun) -> None:
        self._runs[token] = run

    def all(self) -> dict[str, HeldRun]:
        if self._handover and not self._handed_over:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):  # none, or cut short
                self._handover.seek(0)
                self._handed_over, run = pickle.load(self._handover)
                self._runs = {self._handed_over: run} | self._runs
        return self._runs

    def make_room(self) -> None:
        """For a new run. The one that was handed over stays, to compare that with."""
        self.live.clear()
        if self._handover and os.fstat(self._handover.fileno()).st_size <= _MOST_BYTES:
            self.all()
        self._hand_over(None)
        is_large = self._bytes() > _MOST_BYTES
        while len(self._runs) > _MOST_RUNS or self._bytes() > _MOST_BYTES:
            del self._runs[next(iter(self._runs))]
        if is_large:
            gc.collect()

    def hand_over(self, token: str | None = None) -> None:
        """That run, or the latest."""
        token = token or next(reversed(self._runs), None)
        if token and token != self._handed_over:
            self._hand_over(token)

    def _hand_over(self, token: str | None) -> None:
        if file := self._handover:
            self._handed_over = token or ""
            with contextlib.suppress(OSError):  # a full disk only costs a run
                file.seek(0)
                file.truncate()
                if token:
                    pickle.dump((token, self._runs[token]), file, pickle.HIGHEST_PROTOCOL)
                file.flush()

    def _bytes(self) -> int:
        calls = (call for run in self._runs.values() for call in run.capture.calls)
        return sum(call.buffers.size for call in calls if call.buffers)
