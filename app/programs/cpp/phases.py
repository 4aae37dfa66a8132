"""Puts what the shim timed on the timeline of the whole program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from time import perf_counter_ns

from ...base.phases import PROFILING, Cause, Phase
from ...profiler.call_log import Entry
from ...profiler.program.log import PhaseLog
from ...profiler.program.preemption import Preemptions
from . import messages as m
from .locator import Locator
from .pipelines import CppPipeline

_DEFINING, _COMPILING, _CALLING, _PROFILING, _ENDING = range(5)  # as in resources/cpp/timeline.h


class CppPhases:
    """It reads the observer's own `pipelines` and `entries`, by the shim's numbers."""

    def __init__(
        self,
        log: PhaseLog,
        locator: Locator,
        pipelines: Mapping[int, CppPipeline],
        entries: Mapping[int, Entry | None],
    ) -> None:
        self._log, self._locator = log, locator
        self._pipelines, self._entries = pipelines, entries
        self._calls: dict[int, tuple[int, Phase]] = {}  # each one's pipeline, and its phase
        self._lowering: Counter[int] = Counter()  # nanoseconds, until its code is made too
        self._targets: dict[tuple[str, ...], str] = {}  # the latest, by the outputs

    def begin(self, name: str) -> None:
        self._log.begin(name, is_here=False)
        self._log.other_thread(0)

    def watch(self, process_id: int) -> None:
        """Only its main thread, whose id is that of the process."""
        self._log.other_thread(0).preemptions = Preemptions(process_id)

    def note_called(self, called: m.Called) -> None:
        phase = Phase("call", self._name(called.pipeline), self._locator.expression(called.site))
        self._calls[called.number] = called.pipeline, phase

    def add(self, message: m.Spent) -> None:
        log = self._log
        if preemptions := log.other_thread(0).preemptions:
            preemptions.poll(perf_counter_ns())
        for thread, doing, start, end, subject, site, count in message.blocks:
            if doing == _ENDING:
                log.end(end)
                continue
            if doing == _CALLING:
                phase = self._call(subject)
            elif doing == _COMPILING:
                phase = Phase("compile", self._name(subject), self._locator.expression(site))
                self._compile(subject, end - start, phase, is_done=count > 0)
            elif doing == _DEFINING:
                phase = Phase("define", "", self._locator.expression(site))
            else:
                phase = PROFILING
            log.add(log.other_thread(thread), start, end, phase, count)

    def _name(self, number: int) -> str:
        pipeline = self._pipelines.get(number)
        return pipeline.name if pipeline else "a pipeline"

    def _call(self, number: int) -> Phase:
        compiled, phase = self._calls[number]
        if (entry := self._entries.get(number)) is None:
            return phase
        if pipeline := self._pipelines.get(compiled):
            self._log.note_call(pipeline, entry.family, entry.variant)
        return entry.phase()._replace(span=phase.span)

    def _compile(self, number: int, spent: int, phase: Phase, is_done: bool) -> None:
        self._lowering[number] += spent
        if is_done and (pipeline := self._pipelines.get(number)):
            outputs, target, causes = tuple(pipeline.dump.outputs), pipeline.dump.target, []
            if former := self._targets.get(outputs):
                causes.append(Cause("cache" if former == target else "target"))
            self._targets[outputs] = target
            self._log.note_compile(pipeline, self._lowering.pop(number), phase.span, causes)
