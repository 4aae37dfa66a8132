"""Replaces a script's schedules with a schedule file's, in Halide itself."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType

from ....halide.internal import funcs_by_key, shown_name
from ....libhalide.recipes import HalideObject
from ....libhalide.serializing import listed_funcs
from ....schedule.files import ScheduleFile, schedule_names
from ....schedule.registry import REPLACED
from .mirror import Lost, Mirror
from .patching import Hook, Patches


class _Ignored:
    """What an ignored `rfactor` returns: it ignores every directive in turn."""

    def __getattr__(self, name: str) -> Callable[..., _Ignored]:
        return lambda *args, **named: self


class Replacer:
    """Halide cannot clear a schedule, so it is never told of the script's own."""

    def __init__(
        self, hl: ModuleType, mirror: Mirror, file: ScheduleFile, only: str | None
    ) -> None:
        self._hl, self._mirror, self._file, self._only = hl, mirror, file, only
        self._scheduled: set[tuple[str, ...]] = set()
        self._is_applying = False

    def install(self, patches: Patches) -> None:
        hl, self._patches = self._hl, patches
        for kind in (hl.Func, hl.Stage, hl.ImageParam):
            for name in REPLACED & vars(kind).keys():
                patches.before(kind, name, self._on_directive)
        patches.before(hl.Pipeline, "apply_autoscheduler", self._on_directive)

    def prepare(self, subject: HalideObject) -> None:
        """Call it before Halide lowers the Func or the Pipeline."""
        hl, mirror = self._hl, self._mirror
        pipeline = subject if isinstance(subject, hl.Pipeline) else hl.Pipeline(subject)
        outputs = tuple(func.name() for func in pipeline.outputs())
        twin = mirror.pipeline_of(subject)
        name = schedule_names(outputs)[0] if isinstance(twin, Lost) else shown_name(twin)
        if outputs in self._scheduled or self._only not in (None, name):
            return
        self._scheduled.add(outputs)
        funcs = {func.name(): func for func in listed_funcs(hl, pipeline)}
        named = dict(zip(schedule_names(funcs), funcs.values(), strict=True))
        if not isinstance(twin, Lost):  # whose keys are those of a new process, and has labels
            twins = funcs_by_key(twin)
            names = mirror.halide_names(pipeline, [each._function for each in twins.values()])
            labels = schedule_names(each._function.label for each in twins.values())
            named = {}
            for key, each in (*zip(labels, twins.values(), strict=True), *twins.items()):
                named[key] = funcs[names[each._function]]
                mirror.pair(named[key], each)
        self._is_applying = True
        try:
            with self._patches.listening(True):
                self._file.apply(name, named)
        finally:
            self._is_applying = False

    def _on_directive(
        self, original: Hook, subject: HalideObject, /, *args: object, **named: object
    ) -> object:
        if self._is_applying:
            return original(subject, *args, **named)
        if original.__name__ == "apply_autoscheduler":
            return self._hl.AutoSchedulerResults()
        makes_func = original.__name__ == "rfactor" or isinstance(subject, self._hl.ImageParam)
        if original.__name__ == "in_" and makes_func:
            return self._hl.Func(subject)
        return _Ignored() if makes_func else subject
