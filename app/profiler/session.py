"""A profile while it is being made: keeps a program's calls, and times them on the target."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from ..base import phases
from ..base.environment import with_variables
from ..base.errors import LanescopeError
from ..base.generator_settings import SettingsByGenerator
from ..base.phases import Phase
from ..base.scopes import Edit
from ..engine import interception
from ..engine.ir.pipeline import Scalar
from ..engine.launcher import Launcher
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.messages import muted
from ..engine.runtime.opencl import GPU_FEATURES
from ..engine.runtime.opencl.seen import SeenRun
from . import mailbox, memory
from .call_log import MAX_RECORDINGS, CallLog, Entry
from .calls import Call
from .formats.units import plural
from .helper_calls import add_helper_calls
from .options import RUNNING, Options
from .profile import Profile
from .program.log import PhaseLog
from .program.report import add_program
from .recorders import Recorder
from .recording import Recording
from .replay import Replay
from .settings import CounterSettings
from .stand_in import StandIns
from .target_table import DEFAULT_TARGET, GPU_TARGET, traits_of
from .targets import open_target
from .targets.base import Target


class Session:
    """Unless it is `timed`, it only keeps the calls, and a slow one runs under a stand-in."""

    def __init__(self, options: Options, timed: bool = True) -> None:
        self.options, self.timed = options, timed
        self.target = open_target(options)
        self.features = self.target.features
        self.names: dict[str, None] = {}  # of all pipelines that were called, in order
        self.notes: list[str] = []  # on what could not be recorded
        self.edits: list[Edit] = []  # for a kind of program that can note them
        self.generators: SettingsByGenerator = {}  # those that the program offers to run
        self.mailbox = mailbox.new_mailbox()
        self.phases = PhaseLog()  # a kind of program says when it begins and ends
        self._check_options()
        self._log = CallLog(MAX_RECORDINGS)
        self._gpu_target: Target | None = None
        self._stand_ins = StandIns()
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._in_child: mailbox.ChildSession | None = None
        self._adopted: list[Recording] = []
        self._device_use: tuple[Recording, SeenRun] | None = None

    @property
    def calls(self) -> list[Call]:
        """One kept call of each kind, in the program's order."""
        return [entry.call for entry in self._log.entries if entry.call]

    @property
    def has_results(self) -> bool:
        return bool(self.calls or self._adopted) or self.mailbox.exists()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Takes the calls of pipelines that are made meanwhile."""
        try:
            with (
                interception.intercepting(self),
                with_variables(self.target.variables()),
                phases.reporting_to(self.phases if self.timed else None),
            ):
                yield
        finally:
            self.phases.end()
            if os.getpid() == self._process:
                self._receive_from_children()

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        with phases.during(phases.PROFILING):
            self.observe(Call(launcher, arrays, values), built=launcher.pipeline)

    def observe(
        self, call: Call, run: Callable[[], object] | None = None, built: object = None
    ) -> None:
        """A call that is about to run: by `run`, or else as the target runs it.

        `built` is what its compiles were marked with.
        """
        if os.getpid() != self._process:
            self._forked().observe(call, run)
            return
        if not self._is_chosen(call):
            with phases.during(Phase("call", call.name)):
                (run or call.run_plainly)()
            return
        with self._lock:
            entry = self._log.count(call)
            if is_first := self._log.wants(entry):
                self._run_first(entry, call, run)
        if not is_first:
            try:
                self._run(entry, call, run)
            except LanescopeError:
                with self._lock:
                    self._log.forget(entry)
                raise
        if built is not None:
            self.phases.note_call(built, entry.family, entry.variant)

    def add(self, call: Call, count: int = 1) -> Entry | None:
        """Calls that have run elsewhere. The arrays hold what they did before the first."""
        if not self._is_chosen(call):
            return None
        with self._lock:
            entry = self._log.count(call, count)
            if self._log.wants(entry):
                self._log.keep(entry, call)
        return entry

    def kept_like(self, call: Call) -> Entry | None:
        """The entry that this call would add to, if that has its data already."""
        with self._lock:
            entry = self._log.find(call)
        return entry if entry and entry.call else None

    def adopt(self, recordings: Sequence[Recording]) -> None:
        """Includes recordings that were made elsewhere, as by a profile inside this one."""
        self._adopted += recordings

    def adopt_device_use(self, recording: Recording, seen: SeenRun) -> None:
        """Includes the recording of the program's own OpenCL calls."""
        self._adopted.append(recording)
        self._device_use = recording, seen

    def finish(self, profile: Profile, live: bool = False) -> None:
        """Makes the further runs and fills `profile`. A live one can give more later.

        A call that the target refuses costs no other its recording: its error comes at the end.
        """
        self._receive_from_children()
        room, errors, recorded = memory.BUDGET, [], {}
        with interception.intercepting(None), phases.reporting_to(None), muted():
            for entry in self._log.to_record():
                try:
                    room -= self._add_to(profile, entry, live, has_room=room > 0)
                    recorded[entry] = profile.recordings[-1]
                except LanescopeError as error:
                    errors.append(error)
        for recording in self._adopted:
            profile.add(recording)
        add_program(profile, self.phases, recorded, self._device_use)
        if left_out := self._log.left_out():
            self.notes.append(
                f"A profile holds {MAX_RECORDINGS} recordings, so {left_out:,} later"
                " calls of other pipelines or shapes were left out. Pick one pipeline by name."
            )
        for recording in profile.recordings[:1]:
            recording.notes += self.notes
        if errors:
            raise errors[0]
        if (name := self.options.pipeline) and self.names and not profile.recordings:
            raise no_such_pipeline(name, self.names)

    def _add_to(self, profile: Profile, entry: Entry, live: bool, has_room: bool) -> int:
        """Gives the bytes that its recorder holds. Without room, that is made again on demand."""
        assert entry.call
        recorder, recording = self._record(entry)
        if not live:
            profile.add(recording)
        elif has_room:
            profile.add(recording, entry.call, lambda: recorder)
        else:
            profile.add(recording, entry.call, self._reviver(entry))
        return entry.call.size

    def _reviver(self, entry: Entry) -> Callable[[], Recorder]:
        return lambda: self._record(entry)[0]

    def _is_chosen(self, call: Call) -> bool:
        self.names[name := call.name] = None
        return self.options.pipeline in (None, name)

    def _run_first(self, entry: Entry, call: Call, run: Callable[[], object] | None) -> None:
        try:
            if self.timed and run is None:
                target = self._target_for(call)
                target.prepare(call)
                entry.recorder = target.recorder(self._log.keep(entry, call))
            else:
                self._log.keep(entry, call)
            self.options.progress(RUNNING, None)
            self._run(entry, call, run)
        except BaseException:
            if self.timed:  # a call that fails is not worth a recording
                self._log.forget(entry)
            raise
        self.options.progress(RUNNING, None)
        self.options.can_stop(True)

    def _run(self, entry: Entry, call: Call, run: Callable[[], object] | None) -> None:
        phase = entry.phase()
        if run is None and entry.recorder and self.target.traits.runs_on == "npu":
            phase = phases.ASIDE  # the time is the simulator's
        with phases.during(phase):
            if run is not None:
                run()
            elif recorder := entry.recorder:
                recorder.take(call)
            elif self.timed:
                call.run_plainly()
            else:
                self._stand_ins.for_call(call).run_plainly()

    def _record(self, entry: Entry) -> tuple[Recorder, Recording]:
        call, recorder, entry.recorder = entry.call, entry.recorder, None
        assert call
        was_timed = recorder is not None
        if recorder is None:
            if self.features - call.features:
                call = call.with_features(call.features | self.features)
            recorder = self._target_for(call).recorder(call)
            recorder.take(Replay(call).call)
        recording = recorder.finish()
        if call.origin:
            add_helper_calls(recording, call.origin.callers)
        if not was_timed:
            recording.facts["calls"] = f"{entry.count:,} captured, and the runs repeat the first"
        if entry.is_from_child:
            recording.notes.append(
                "Child processes made some or all of these calls. Those were not timed there:"
                " the figures are of runs in one process, with the machine to itself."
            )
        if entry.family.is_many:
            entry.family.summarise(recording)
        return recorder, recording

    def _forked(self) -> mailbox.ChildSession:
        if self._in_child is None or self._in_child.process != os.getpid():
            pipeline = self.options.pipeline
            self._in_child = mailbox.ChildSession(self.mailbox, self.features, pipeline)
        return self._in_child

    def _receive_from_children(self) -> None:
        unkept = 0
        for call, count in mailbox.receive(self.mailbox):
            if call is None:
                unkept += count
            elif entry := self.add(call, count):
                entry.is_from_child = True
        if unkept:
            self.notes.append(
                f"Child processes made {plural(unkept, 'more call')} at other shapes, which were"
                " left out."
            )

    def _target_for(self, call: Call) -> Target:
        """A call that asks for a GPU runs on one, even under the default target."""
        is_default = traits_of(self.options.target).name == DEFAULT_TARGET
        if not is_default or not call.features & GPU_FEATURES:
            return self.target
        if self._gpu_target is None:
            options = dataclasses.replace(self.options, target=GPU_TARGET)
            self._gpu_target = open_target(options)
        return self._gpu_target

    def _check_options(self) -> None:
        runs, known = self.options.runs, self.target.known_settings
        if runs is not None and runs < 1:
            raise LanescopeError(f"the number of runs must be at least 1, not {runs}")
        CounterSettings.of(self.options.settings)
        for name in self.options.settings:
            if name not in (*known, *CounterSettings._fields):
                raise LanescopeError(
                    f"the target {self.options.target} has no setting {name!r}",
                    remedy=f"It has {', '.join(known)}." if known else "It has no settings.",
                )


def profile_calls(calls: Iterable[Call], options: Options, live: bool = False) -> Profile:
    """Profiles captured calls on any target."""
    session, profile = Session(options), Profile()
    for call in calls:
        session.add(call)
    session.finish(profile, live)
    return profile


def no_such_pipeline(name: str, names: Iterable[str]) -> LanescopeError:
    remedy = f"Choose from {', '.join(names)} with --pipeline."
    return LanescopeError(f"no pipeline called {name!r} was realised", remedy=remedy)
