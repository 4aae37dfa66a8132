"""A profile while it is being made: hands each call to the recorder that it belongs to."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from ..base.errors import LanescopeError
from ..base.import_watch import on_import
from ..engine.ir.pipeline import PipelineDef, Scalar
from ..engine.runtime import interception
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.messages import muted
from .calls import Call
from .options import RUNNING, Options
from .profile import Profile
from .recorders import Recorder
from .recording import Recording
from .target_table import DEFAULT_TARGET, GPU_TARGET, traits_of
from .targets import open_target
from .targets.base import Target

if TYPE_CHECKING:
    from ..engine.runtime.launcher import Launcher

MAX_RECORDINGS = 200


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.target = open_target(options)
        self.features = self.target.features
        self.names: dict[str, None] = {}  # of all pipelines that were called, in order
        self._check_options()
        self._gpu_target: Target | None = None
        self._recorders: dict[Hashable, tuple[Recorder, PipelineDef]] = {}
        self._first_call = threading.RLock()
        self._captures: list[Any] = []
        self._adopted: list[Recording] = []
        self._unrecorded_calls = 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Takes the calls of pipelines, and of PyOpenCL, that are made meanwhile."""
        with ExitStack() as stack:

            def capture_opencl() -> None:
                from .opencl.capture import Capture

                self._captures.append(stack.enter_context(Capture(self.options)))

            stack.enter_context(on_import("pyopencl", capture_opencl))
            stack.enter_context(self.target.attached())
            stack.enter_context(interception.intercepting(self))
            yield

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        call, name = Call(launcher, arrays, values), launcher.pipeline.name
        self.names[name] = None
        if self.options.pipeline not in (None, name):
            call.run_plainly()
            return
        target = self._target_for(launcher)
        key = target, target.identify(call)
        if key not in self._recorders:
            with self._first_call:
                if key not in self._recorders:
                    self._take_first(key, target, call)
                    return
        self._recorders[key][0].take(call)

    def adopt(self, recordings: Sequence[Recording]) -> None:
        """Includes what a profile inside this one recorded."""
        self._adopted += recordings

    def finish(self, profile: Profile, live: bool = False) -> None:
        """Makes the further runs and fills `profile`. A live one can give more later."""
        others = self.target.other_recordings()
        for capture in self._captures:
            others += capture.recordings()
        recorders, self._recorders = list(self._recorders.values()), {}
        with interception.intercepting(None), muted():
            while recorders:
                recorder, pipeline = recorders.pop(0)
                profile.add(recorder.finish(), *((recorder, pipeline) if live else ()))
        for recording in others + self._adopted:
            profile.add(recording)
        if self._unrecorded_calls:
            profile.recordings[0].notes.append(
                f"A profile holds {MAX_RECORDINGS} recordings, so {self._unrecorded_calls:,} later"
                " calls of other pipelines or shapes were left out. Pick one pipeline by name."
            )
        if self.options.pipeline is not None and self.names and not profile.recordings:
            raise LanescopeError(
                f"no pipeline called {self.options.pipeline!r} was realised",
                remedy=f"Choose from {', '.join(self.names)}.",
            )

    def _take_first(self, key: Hashable, target: Target, call: Call) -> None:
        if len(self._recorders) >= MAX_RECORDINGS:
            self._unrecorded_calls += 1
            call.run_plainly()
            return
        recorder = target.recorder(call)
        self.options.progress(RUNNING, None)
        recorder.take(call)  # a call that fails is not worth a recording
        self.options.progress(RUNNING, None)
        self._recorders[key] = recorder, call.pipeline

    def _target_for(self, launcher: Launcher) -> Target:
        """A call that asks for a GPU runs on one, even under the default target."""
        if not launcher.uses_gpu or traits_of(self.options.target).name != DEFAULT_TARGET:
            return self.target
        if self._gpu_target is None:
            options = dataclasses.replace(self.options, target=GPU_TARGET, settings={})
            self._gpu_target = open_target(options)
        return self._gpu_target

    def _check_options(self) -> None:
        runs, known = self.options.runs, self.target.known_settings
        if runs is not None and runs < 1:
            raise LanescopeError(f"the number of runs must be at least 1, not {runs}")
        for name in self.options.settings:
            if name not in known:
                raise LanescopeError(
                    f"the target {self.options.target} has no setting {name!r}",
                    remedy=f"It has {', '.join(known)}." if known else "It has no settings.",
                )
