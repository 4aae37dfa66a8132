"""Records the calls of a script that runs under the installed Halide."""

from __future__ import annotations

import contextlib
import importlib
import threading
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from ....base.errors import LanescopeError
from ....schedule.files import ScheduleFile, schedule_names
from ...calls import Call
from ...options import RUNNING, Options
from ...recording import Recording
from ..base import Target
from .generators import call_generator, registry
from .hooks import Hooks, Invocation, listed_funcs
from .recorder import HalideRecorder

MAX_RECORDINGS = 200


class HookedScripts(Target):
    known_settings = ("schedule",)

    def __init__(self, variant: str, options: Options) -> None:
        super().__init__(variant, options)
        self._schedule: ScheduleFile | None = None
        self._scheduled: set[tuple[str, ...]] = set()
        self._recorders: dict[Hashable, HalideRecorder] = {}
        self._names: dict[str, None] = {}
        self._lock = threading.RLock()

    @cached_property
    def _hooks(self) -> Hooks:
        return Hooks(real_halide(), self._prepare, self._take)

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        if path := self.options.settings.get("schedule"):
            self._schedule = ScheduleFile(Path(path))
        with self._hooks.installed(ignore_schedules=self._schedule is not None):
            yield

    def other_recordings(self) -> list[Recording]:
        if self.options.pipeline is not None and self._names and not self._recorders:
            raise LanescopeError(
                f"no pipeline called {self.options.pipeline!r} was realised",
                remedy=f"Choose from {', '.join(self._names)}.",
            )
        return [recorder.finish() for recorder in self._recorders.values()]

    def has_only_generators(self) -> bool:
        return not self._names and bool(registry(self._hooks.hl))

    def call_generator(self, call: Call, given: Mapping[str, str]) -> None:
        self._hooks.generator = call.pipeline.name
        call_generator(self._hooks.hl, call, given)

    def _is_chosen(self, pipeline: Any) -> bool:
        name = self._hooks.pipeline_name(pipeline)
        self._names[name] = None
        return self.options.pipeline in (None, name)

    def _prepare(self, pipeline: Any) -> None:
        """Applies the schedule file, before Halide first compiles the pipeline."""
        outputs = tuple(func.name() for func in pipeline.outputs())
        if self._schedule is None or outputs in self._scheduled or not self._is_chosen(pipeline):
            return
        self._scheduled.add(outputs)
        funcs = listed_funcs(self._hooks.hl, pipeline)
        names = schedule_names(func.name() for func in funcs)
        labels = schedule_names(self._hooks.label(func.name()) for func in funcs)
        named = dict(zip(labels + names, funcs + funcs, strict=True))
        with self._hooks.obeying_schedules():
            self._schedule.apply(self._hooks.pipeline_name(pipeline), named)

    def _take(self, call: Invocation) -> Any:
        with self._lock:
            recorder = self._recorders.get(call.key)
            if recorder is None:
                if not self._is_chosen(call.pipeline) or len(self._recorders) >= MAX_RECORDINGS:
                    return call.run()
                recorder = HalideRecorder(self._hooks, self.options)
                result = recorder.take_first(call)
                self._recorders[call.key] = recorder
                self.options.progress(RUNNING, None)
                return result
        return recorder.take(call)


def real_halide() -> ModuleType:
    try:
        module = importlib.import_module("halide")
    except ImportError as error:
        raise LanescopeError(
            f"the halide target needs Halide itself, which does not load: {error}",
            remedy="Install it with: pip install 'halide==21.*'",
        ) from None
    if module.__name__ != "halide":
        raise LanescopeError(
            f"the halide target needs Halide itself, but `halide` stands for {module.__name__}",
            remedy='Leave sys.modules["halide"] alone when you use this target.',
        )
    return module
