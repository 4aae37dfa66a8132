"""Trials under the installed Halide, which cannot clear a schedule: one process takes one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ....base.errors import LanescopeError
from ....profiler.executable import Hardware
from ....profiler.targets.halide.attached import real_halide
from ....profiler.targets.halide.hooks import Hooks, Invocation, as_list, listed_funcs
from ....programs.python import run_script
from ....schedule.files import ScheduleFile, schedule_names
from ...trials import Job
from ..subject import apply_text, not_realised
from .base import Engine
from .cpu import a_core_each, cpu_hardware


class HalideEngine(Engine):
    is_reusable = False

    def __init__(self, hooks: Hooks, call: Invocation, has_run: bool) -> None:
        self._hooks, self._call, self._has_run = hooks, call, has_run
        self._buffers = call.outputs
        self._before = [np.array(buffer) for buffer in call.outputs or ()]
        if not call.target.has_gpu_feature():  # Halide's runtime compiles once, not in every fork
            warm_up = hooks.hl.Func("lanescope_warm_up")
            warm_up[hooks.hl.Var("lanescope_x")] = 0
            warm_up.compile_jit(call.target)

    @classmethod
    def attach(cls, job: Job, as_written: bool, serve: Callable[[Engine], NoReturn]) -> NoReturn:
        names: dict[str, None] = {}

        def take(call: Invocation) -> Any:
            name = hooks.pipeline_name(call.pipeline)
            if job.pipeline not in (None, name):
                names[name] = None
                return call.run()
            if isinstance(call.key, tuple) and isinstance(call.key[0], int):
                raise LanescopeError(
                    f"{name} is a Callable, whose schedule Halide fixed when it was made",
                    remedy="Call realize() on the pipeline to tune it under Halide.",
                )
            engine = cls(hooks, call, bool(names))
            if as_written and job.start is not None:
                with hooks.obeying_schedules():
                    ScheduleFile(Path(job.start)).apply(name, engine._funcs())
            serve(engine)

        hooks = Hooks(real_halide(), lambda pipeline: None, take)
        installed = hooks.installed(ignore_schedules=not as_written or job.start is not None)
        run_script(job.script, job.args, job.unsaved, real_halide=True, around=installed)
        raise not_realised(job, list(names))

    def outline(self) -> None:
        return None

    def can_fork(self) -> bool:
        return not self._has_run

    def hardware(self) -> Hardware:
        host = cpu_hardware(frozenset())
        return replace(host, description=f"Halide on {host.description}")

    def _funcs(self) -> dict[str, Any]:
        funcs = listed_funcs(self._hooks.hl, self._call.pipeline)
        return dict(zip(schedule_names(func.name() for func in funcs), funcs, strict=True))

    def compile(self, text: str | None) -> float:
        try:
            if text is not None:
                with self._hooks.obeying_schedules():
                    apply_text(text, self._funcs())
            self._call.compile()
        except self._hooks.hl.HalideError as error:
            raise LanescopeError(str(error).strip()) from None
        return 1.0

    def run(self) -> float:
        try:
            if self._buffers is None:
                made = self._call.run()
                self._buffers = as_list(made)
            for buffer, before in zip(self._buffers, self._before, strict=False):
                if self._updates_in_place:
                    np.copyto(np.asarray(buffer), before)
            run = self._call.bind(self._call.target, self._buffers)
            started = time.perf_counter()
            run()
            if self._call.target.has_gpu_feature():
                self._buffers[0].device_sync()
            return time.perf_counter() - started
        except self._hooks.hl.HalideError as error:
            raise LanescopeError(str(error).strip()) from None

    def steadied(self) -> AbstractContextManager[None]:
        """The first run has started Halide's pool, and a fork has no other threads."""
        is_on_host = not self._call.target.has_gpu_feature()
        return a_core_each(sorted(map(int, os.listdir("/proc/self/task"))) if is_on_host else [])

    @cached_property
    def _updates_in_place(self) -> bool:
        values = (value for func in self._call.pipeline.outputs() for value in func.values())
        return any("undef" in repr(value) for value in values)

    def outputs(self) -> list[np.ndarray]:
        for buffer in self._buffers or ():
            buffer.copy_to_host()
        return [np.asarray(buffer) for buffer in self._buffers or ()]

    def reference(self, text: str) -> list[np.ndarray]:
        self.compile(text)
        self.run()
        return self.outputs()


ENGINE = HalideEngine
