"""Carries the calls of a program's child processes to its profile, through a private folder.

A pool kills its workers without warning, so a child writes each thing as it happens.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..base.files import write_atomically
from ..engine.ir.pipeline import Scalar
from ..engine.launcher import Launcher
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.disk_cache import cache_folder
from .call_log import MAX_RECORDINGS, CallLog, Entry
from .calls import Call
from .identity import identity_of

_ABANDONED_AFTER = 24 * 3600  # seconds


def new_mailbox() -> Path:
    """The first child that has a call makes it."""
    parent = cache_folder() or Path(tempfile.gettempdir())
    for abandoned in parent.glob("lanescope-calls-*"):  # by a run that was killed
        with contextlib.suppress(OSError):
            newest = max(each.stat().st_mtime for each in (abandoned, *abandoned.iterdir()))
            if newest < time.time() - _ABANDONED_AFTER:
                shutil.rmtree(abandoned)
    return parent.absolute() / f"lanescope-calls-{secrets.token_hex(16)}"


class ChildSession:
    """For each kind of call it writes NAME.call, if kept, and a byte a call in NAME.count."""

    def __init__(self, mailbox: Path, features: frozenset[str], pipeline: str | None) -> None:
        self.features, self.process = features, os.getpid()
        self._mailbox, self._pipeline, self._log = mailbox, pipeline, CallLog(MAX_RECORDINGS)
        self._files: dict[Entry, Path] = {}
        self._lock = threading.Lock()

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        self.observe(Call(launcher, arrays, values))

    def observe(
        self, call: Call, run: Callable[[], object] | None = None, built: object = None
    ) -> None:
        if self._pipeline in (None, call.name):
            self._send(call)
        (run or call.run_plainly)()

    def _send(self, call: Call) -> None:
        with self._lock:
            entry = self._log.count(call)
            if entry not in self._files:
                self._mailbox.mkdir(mode=0o700, parents=True, exist_ok=True)
                kind = identity_of(call).exact, sorted(call.features), call.layout, call.values
                name = hashlib.sha256(repr((kind, call.is_in_place)).encode()).hexdigest()
                self._files[entry] = self._mailbox / f"{name}.call"
            file = self._files[entry]
            if self._log.wants(entry):
                if entry.family.late:
                    self._files[entry.family.late].unlink(missing_ok=True)
                kept = self._log.keep(entry, call)
                if not file.exists():
                    write_atomically(file, pickle.dumps(kept), durable=False)
            with file.with_suffix(".count").open("ab") as count:
                count.write(b".")


def receive(mailbox: Path) -> Iterator[tuple[Call | None, int]]:
    """Each kind of call, where it was kept, and how often it ran. Then the folder is gone."""
    try:
        for count in sorted(mailbox.glob("*.count")):
            file = count.with_suffix(".call")
            yield pickle.loads(file.read_bytes()) if file.exists() else None, count.stat().st_size
    finally:
        shutil.rmtree(mailbox, ignore_errors=True)
