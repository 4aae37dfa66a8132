"""Past runs. Each has files of its own, so two IDEs never write the same one."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..base.errors import LanescopeError
from ..base.files import FileError, atomic_write
from ..profiler.recording import NONE, Recording
from ..worker.client import Post
from .events import Event
from .store import make_folder, read_record, state_folder, typed, update_record, write_record

T = TypeVar("T")

# A batch counts as one run, and opened files have limits of their own, so that neither pushes out
# the rest. A run that has a label is never dropped, and counts towards no limit.
MOST_RUNS = 200
_MOST_BYTES = {".lanes": 1 << 30, ".images": 256 << 20}
_HEAD_START = 0.15  # seconds
_HELD_IN_MEMORY = 4
_MOST_BLOCKS_COPIED = 500_000
_ABANDONED_AFTER = 3600  # seconds, for the files of a run that was never written in full


@dataclass(eq=False)
class Run:
    """What the list of runs shows, without the recording itself."""

    id: str  # sorts by time
    time: float = 0.0
    script: str = ""
    name: str = ""
    target: str = ""
    schedule: str = ""
    seconds: float = 0.0  # 0: not known
    cycles: int = 0
    label: str = ""
    batch: str = ""  # the first run's id, where one script or file gave several
    is_opened: bool = False  # a copy of what is in another file
    host: str = ""  # "": this machine
    number: int = NONE  # as `Recording.number`

    @property
    def batch_id(self) -> str:
        return self.batch or self.id


def _describe(recording: Recording, script: Path, schedule: str, beside: Run | None) -> Run:
    return Run(
        id=f"{time.time_ns():020d}-{os.urandom(3).hex()}",
        time=time.time(),
        script=str(script),
        name=recording.name,
        target=recording.target,
        schedule=schedule,
        seconds=float(recording.seconds.median) if recording.seconds else 0.0,
        cycles=int(recording.cycles or 0),
        batch=beside.batch_id if beside else "",
        host=recording.facts.get("host", ""),
        number=NONE if recording.number is None else recording.number,
    )


def _ages(runs: list[Run], is_opened: bool) -> Iterator[tuple[Run, int]]:
    """The runs of one kind that may be dropped, each with the number of newer batches."""
    batches: dict[str, int] = {}
    for run in runs:
        if not run.label and run.is_opened == is_opened:
            yield run, batches.setdefault(run.batch_id, len(batches))


class History:
    """The disk is used on another thread, and `on_error` hears of what went wrong there."""

    def __init__(self, post: Post, on_error: Callable[[LanescopeError], object]) -> None:
        self.runs: list[Run] = []  # newest first
        self.changed: Event[[]] = Event()
        self.found: Event[[]] = Event()  # after `changed`, for runs that were on the disk
        self._post, self._on_error = post, on_error
        self._folder = state_folder() / "runs"
        self._held: OrderedDict[Run, Recording] = OrderedDict()
        self._unwritten: dict[Run, Recording] = {}
        self._large: list[Run] = []  # of a file that is not copied
        self._closing = threading.Event()
        self._disk = ThreadPoolExecutor(1, "history")
        self.refresh()

    def add(
        self, recording: Recording, script: Path, schedule: str = "", beside: Run | None = None
    ) -> Run:
        """`beside` is an earlier run of the same batch."""
        run = _describe(recording, script, schedule, beside)
        self._list(run, recording)
        self._store(run)
        self.changed.emit()
        return run

    def rewrite(self, run: Run, recording: Recording) -> None:
        """Stores a recording again, after more has been learnt of it."""
        if run in self.runs:
            self._unwritten[run] = recording
            self._store(run)

    def add_opened(self, recordings: list[Recording], path: Path) -> list[Run]:
        """A large file is not copied: it is listed until the IDE closes or opens another such."""
        runs: list[Run] = []
        for recording in recordings:
            runs.append(_describe(recording, path, "", runs[0] if runs else None))
            runs[-1].is_opened = True
            self._list(runs[-1], recording)
        blocks = sum(len(lane.starts) for recording in recordings for lane in recording.lanes)
        if blocks <= _MOST_BLOCKS_COPIED:
            for run in runs:
                self._store(run)
        else:
            for old in list(self._large):
                self._forget(old)
            self._large = list(runs)
        self.changed.emit()
        return runs

    def fetch(self, run: Run, on_recording: Callable[[Recording], object]) -> None:
        """Answers at once for a run that has just been added."""

        def arrived(recording: Recording) -> None:
            self._hold(run, recording)
            on_recording(recording)

        if run in self._large:
            on_recording(self._unwritten[run])
        elif run in self._unwritten:
            arrived(self._unwritten[run])
        elif run in self._held:
            arrived(self._held[run])
        else:
            self._in_background(lambda: self._read(run), arrived)

    def latest(self, script: Path) -> Run | None:
        """Of the pipelines of its last F5, the slowest, on the target that was asked for."""
        own = [run for run in self.runs if run.script == str(script)]
        batch = [run for run in own if run.batch_id == own[0].batch_id]
        asked = (run for run in batch if run.target == batch[-1].target)
        return max(asked, key=lambda run: run.seconds, default=None)

    def previous(self, run: Run) -> Run | None:
        """Its pipeline in the F5 before its own: on the same target, or else the one asked for."""
        alike = [
            each
            for each in self.runs
            if each.batch_id < run.batch_id and (each.script, each.name) == (run.script, run.name)
        ]
        newest = max((each.batch_id for each in alike), default="")
        batch = [each for each in reversed(alike) if each.batch_id == newest]
        return min(batch, key=lambda each: each.target != run.target, default=None)

    def beside(self, run: Run, number: int) -> Run | None:
        """The recording with that number, of the same run of the program."""
        batch = (each for each in self.runs if each.batch_id == run.batch_id)
        return next((each for each in batch if each.number == number), None)

    def set_label(self, run: Run, label: str) -> None:
        def write() -> None:
            if (path := self._file(run.id, ".json")).exists():
                update_record(path, lambda record: record.update(label=label))

        run.label = label
        if label and run in self._large:
            self._large.remove(run)
            self._store(run)
        self._in_background(write)
        self.changed.emit()

    def remove(self, run: Run) -> None:
        self._forget(run)
        self._in_background(lambda: self._delete(run.id))
        self.changed.emit()

    def refresh(self) -> None:
        """Takes in what other IDEs have added or removed."""
        self._in_background(self._scan, self._merge)

    def close(self) -> None:
        self._closing.set()
        self._disk.shutdown()

    def _in_background(
        self, work: Callable[[], T], then: Callable[[T], object] = lambda _: None
    ) -> None:
        def attempt() -> None:
            try:
                result = work()
            except LanescopeError as error:
                fault = LanescopeError(f"run history: {error.cause}", remedy=error.remedy)
                self._post(lambda: self._on_error(fault))
            else:
                self._post(lambda: then(result))

        self._disk.submit(attempt)

    def _list(self, run: Run, recording: Recording) -> None:
        self.runs.insert(0, run)
        self._unwritten[run] = recording
        if not run.batch:
            for old, age in list(_ages(self.runs, run.is_opened)):
                if age >= MOST_RUNS:
                    self._forget(old)

    def _store(self, run: Run) -> None:
        recording = self._unwritten[run]
        self._hold(run, recording)
        as_recorded = dataclasses.replace(recording, images=dict(recording.images))
        self._in_background(
            lambda: self._write(run, as_recorded), lambda _: self._unwritten.pop(run, None)
        )

    def _hold(self, run: Run, recording: Recording) -> None:
        self._held[run] = recording
        self._held.move_to_end(run)
        while len(self._held) > _HELD_IN_MEMORY:
            self._held.popitem(last=False)

    def _forget(self, run: Run) -> None:
        self.runs = [each for each in self.runs if each is not run]
        self._held.pop(run, None)
        self._large = [each for each in self._large if each is not run]
        self._unwritten.pop(run, None)

    def _merge(self, found: list[Run]) -> None:
        known = {run.id: run for run in self.runs}
        merged = {known.get(run.id, run) for run in found} | self._unwritten.keys()
        if merged != set(self.runs):
            self.runs = sorted(merged, key=lambda run: run.id, reverse=True)
            self.changed.emit()
            self.found.emit()

    # What follows runs on the other thread.

    def _file(self, run_id: str, suffix: str) -> Path:
        return self._folder / (run_id + suffix)

    def _scan(self) -> list[Run]:
        runs, blank = [], Run("")
        for path in sorted(self._folder.glob("*.json"), reverse=True):
            if record := read_record(path):
                values = {key: typed(record, key, value) for key, value in vars(blank).items()}
                runs.append(Run(**{**values, "id": path.stem}))
        return runs

    def _write(self, run: Run, recording: Recording) -> None:
        from ..profiler.formats import lanes  # the window opens sooner without it

        # Writing competes for the GIL, so let the window draw the run first.
        self._closing.wait(min(run.time + _HEAD_START - time.time(), _HEAD_START))
        make_folder(self._folder, 0o700)  # it holds the images of inputs
        if not run.batch:
            self._prune(run.is_opened)
        with atomic_write(self._file(run.id, ".lanes"), durable=False) as file:
            lanes.write([dataclasses.replace(recording, images={})], file, compact=True)
        write_record(self._file(run.id, ".json"), dataclasses.asdict(run))
        if recording.images:
            images = Recording(recording.name, recording.target, images=recording.images)
            with atomic_write(self._file(run.id, ".images"), durable=False) as file:
                lanes.write([images], file, compact=False)

    def _read(self, run: Run) -> Recording:
        from ..profiler.formats import load  # the window opens sooner without it

        recordings = load(self._file(run.id, ".lanes"))
        if not recordings:
            raise FileError(f"{self._file(run.id, '.lanes')}: it holds no recording")
        with contextlib.suppress(FileError, IndexError):  # images are the first thing to be dropped
            recordings[0].images = load(self._file(run.id, ".images"))[0].images
        return recordings[0]

    def _prune(self, is_opened: bool) -> None:
        """Makes room for one more batch of that kind."""
        used = dict.fromkeys(_MOST_BYTES, 0)
        for run, age in _ages(self._scan(), is_opened):
            for suffix in used:
                with contextlib.suppress(OSError):
                    used[suffix] += self._file(run.id, suffix).stat().st_size
            if age >= MOST_RUNS - 1 or (age and used[".lanes"] > _MOST_BYTES[".lanes"]):
                self._delete(run.id)
            elif age and used[".images"] > _MOST_BYTES[".images"]:
                self._delete(run.id, (".images",))
        with contextlib.suppress(OSError):
            names = set(os.listdir(self._folder))
            for name in names:
                path = self._folder / name
                is_stray = (
                    path.suffix in (".tmp", *_MOST_BYTES) and f"{path.stem}.json" not in names
                )
                if is_stray and time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    path.unlink()

    def _delete(self, run_id: str, suffixes: tuple[str, ...] = (".json", *_MOST_BYTES)) -> None:
        for suffix in suffixes:
            with contextlib.suppress(OSError):
                self._file(run_id, suffix).unlink()
