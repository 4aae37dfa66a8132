"""One pipeline's runs under the installed Halide."""

from __future__ import annotations

import contextlib
import importlib.metadata
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ....base.source import Site
from ....schedule.files import schedule_names
from ...options import Options
from ...recording import FuncStats, Recording
from ...recording.builder import RecordingBuilder
from ...replay import digest_of, keep_images
from ...timing import Stopwatch
from .hooks import Hooks, Invocation, as_list, listed_funcs
from .output import captured
from .report import Totals
from .statement import blamed, statement_of

_LISTING = "loop nest"
_ENOUGH_SAMPLES = 400
_SAMPLING_SECONDS = 1.0
_SAMPLE_INTERVAL = 1e-3  # of Halide's profiler


class HalideRecorder:
    """Makes its repeats during the script's first call, since only then are the inputs known.

    When the script ends, as many of them count as its own calls leave room for.
    """

    def __init__(self, hooks: Hooks, options: Options) -> None:
        self._hooks, self._options = hooks, options
        self._own, self._repeats = Stopwatch(options), Stopwatch(options)
        self._spare: list[float] = []
        self._totals = Totals()

    def take(self, call: Invocation) -> Any:
        started = time.perf_counter()
        result = call.run()
        _await_device(call, call.outputs or [])
        self._own.add(time.perf_counter() - started)
        return result

    def take_first(self, call: Invocation) -> Any:
        self._options.progress("Compiling with Halide", None)
        self._compile_seconds = call.compile()
        before = [_on_host(buffer).copy() for buffer in call.outputs or ()]
        result = self.take(call)
        outputs = call.outputs or as_list(result)
        after = [_on_host(buffer).copy() for buffer in outputs]
        self._describe(call, after)
        try:
            with captured():
                self._repeat(call, outputs, before, after)
        finally:
            _overwrite(outputs, after)
        return result

    def _repeat(
        self,
        call: Invocation,
        outputs: list[Any],
        before: list[np.ndarray],
        after: list[np.ndarray],
    ) -> None:
        hl = self._hooks.hl
        run = call.bind(call.target, outputs)
        with_profiler = call.target.with_feature(hl.TargetFeature.Profile)
        try:
            run()
        except hl.HalideError:
            # `realize(sizes)` rounded its buffers up to suit a split, and then cropped them.
            sizes = list(reversed(after[0].shape))
            run, profiled, in_place = call.run, call.bind(with_profiler, sizes), False
        else:
            profiled = call.bind(with_profiler, outputs)
            in_place = digest_of(map(_on_host, outputs)) != digest_of(after)

        def timed(function: Callable[[], Any]) -> float:
            if in_place and before:
                _overwrite(outputs, before)
            started = time.perf_counter()
            function()
            _await_device(call, outputs)
            return time.perf_counter() - started

        def run_once() -> float:
            self._spare.append(timed(run))
            return self._spare[-1]

        self._repeats.add(self._own.timing().min)
        self._repeats.top_up(run_once, "Timing Halide")
        self._options.progress("Sampling with Halide's profiler", None)
        spent = 0.0
        while spent < _SAMPLING_SECONDS and self._totals.samples < _ENOUGH_SAMPLES:
            with captured() as report:
                seconds = timed(profiled)
            spent += seconds if self._totals.runs else 0  # the first one compiles
            self._totals.add(report.getvalue())
            if not self._totals.runs:
                break

    def _describe(self, call: Invocation, results: list[np.ndarray]) -> None:
        hooks = self._hooks
        self._builder = RecordingBuilder(hooks.pipeline_name(call.pipeline), "halide")
        self._builder.recording.compiler = "halide"
        self._func_names = [func.name() for func in listed_funcs(hooks.hl, call.pipeline)]
        self._site = Site(hooks.spans.get(call.pipeline.outputs()[0].name()))
        self._statement = statement_of(hooks.hl, call.pipeline, call.target)
        recording = self._builder.recording
        recording.output_digest = digest_of(results)
        names = [
            hooks.label(func.name()) + (f".{index}" if func.outputs() > 1 else "")
            for func in call.pipeline.outputs()
            for index in range(func.outputs())
        ]
        if self._options.images:
            keep_images(recording.images, zip(names, results, strict=False))
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            recording.facts["halide"] = importlib.metadata.version("halide")
        recording.facts["halide target"] = call.target.to_string()
        if call.outputs is None:
            recording.notes.append(
                "The script's own calls let Halide allocate the outputs, and their times include"
                " that. Pass buffers to realize() to leave it out."
            )

    def finish(self) -> Recording:
        builder, stopwatch = self._builder, self._own
        if stopwatch.runs == 1:
            stopwatch = self._repeats
        else:
            wanted = self._options.runs or len(self._spare) + 1
            for seconds in self._spare[: max(0, wanted - stopwatch.runs)]:
                stopwatch.add(seconds)
        recording = builder.recording
        recording.runs = stopwatch.runs
        timing = recording.seconds = stopwatch.timing(self._compile_seconds)
        assert timing.samples is not None
        durations = np.round(timing.samples * 1e9).astype(np.int64)
        sites = self._add_funcs(timing.median)
        text = blamed(self._statement, sites)
        builder.listing(_LISTING, "Halide's statement", text)
        line = next((number for number, site in enumerate(text.sites, 1) if site), 1)
        kind = builder.kind(
            recording.name, "task", self._site, _LISTING, line, "runs are laid end to end"
        )
        builder.lane("Runs", np.cumsum(durations) - durations, durations, [kind] * len(durations))
        return builder.finish()

    def _add_funcs(self, median: float) -> dict[str, Site]:
        """Gives the site of each, by Halide's name."""
        sites = {}
        builder, totals = self._builder, self._totals
        listed = [n for n in self._func_names if n in totals.rows or n in self._hooks.spans]
        names = list(dict.fromkeys(listed + [n for n, row in totals.rows.items() if row.samples]))
        samples = sum(row.samples for row in totals.rows.values())
        for name, label in zip(names, schedule_names(map(self._hooks.label, names)), strict=True):
            span, row = self._hooks.spans.get(name), totals.rows.get(name)
            if span is not None:
                sites[name] = Site(span, label, label)
            stats = FuncStats(label, builder.site(sites.get(name)), row is None)
            if row is not None:
                stats.peak_bytes, stats.allocations = row.peak_bytes, row.allocations
                stats.threads = row.thread_samples / row.samples if row.samples else None
                if samples:
                    stats.share = row.samples / samples
                    stats.seconds = stats.share * median
            builder.recording.funcs.append(stats)
        builder.recording.notes.append(
            f"Shares are from Halide's profiler: {totals.samples:,} samples in {totals.runs:,}"
            " further runs. It counts an inlined Func as part of its caller."
        )
        if median < 5 * _SAMPLE_INTERVAL:
            builder.recording.notes.append(
                "Halide's profiler samples once a millisecond and starts afresh with each run, so"
                " for a run this short its shares are rough."
            )
        return sites


def _await_device(call: Invocation, outputs: list[Any]) -> None:
    if call.target.has_gpu_feature():
        for buffer in outputs:
            buffer.device_sync()


def _on_host(buffer: Any) -> np.ndarray:
    buffer.copy_to_host()
    return np.asarray(buffer)


def _overwrite(buffers: list[Any], contents: list[np.ndarray]) -> None:
    for buffer, content in zip(buffers, contents, strict=True):
        _on_host(buffer)[...] = content
        buffer.set_host_dirty(True)
