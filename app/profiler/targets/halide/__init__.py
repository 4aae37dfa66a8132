"""The `halide` target: the machine code that the installed Halide makes, on this machine."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace

from ....base import phases
from ....base.errors import LanescopeError
from ....engine.ir.program import Text
from ....engine.launcher import Launcher
from ....engine.runtime import residency
from ....engine.runtime.opencl import GPU_FEATURES
from ....libhalide.compiler import CompiledRecipe, CompileJob, compile_recipe, jit_target
from ....libhalide.installation import require_halide
from ....libhalide.process import warm_up
from ....libhalide.runtime import halide_runtime
from ...calls import Call
from ...executable import Hardware
from ...options import Options
from ...recorders import Recorder
from ...recording import Addendum
from ..native import NativeTarget
from .code import HalideCode
from .executable import HalideExecutable, recipe_of
from .gpu import GpuRecorder
from .jit_time import JIT_DIFFERS, can_repeat, jit_time, start_jit, uses_jit
from .kernel_time import timed_by_kernels

_KEPT_FOR_ARM = ("arm_", "armv8", "no_asserts", "no_bounds_query", "strict_float")


class HalideTarget(NativeTarget):
    def __init__(self, variant: str, options: Options) -> None:
        require_halide()
        super().__init__(variant, options)
        self._served: weakref.WeakKeyDictionary[Launcher, CompiledRecipe]
        self._served = weakref.WeakKeyDictionary()
        self._begun: weakref.WeakKeyDictionary[Launcher, CompileJob] = weakref.WeakKeyDictionary()

    def warm_up(self) -> list[int]:
        process = warm_up()
        halide_runtime(jit_target())
        return [process]

    def compile(self, call: Call, threads: int | None = None) -> HalideExecutable:
        """Recorders give `threads`. Only for them does Halide also print what it does."""
        if self.traits.is_simulated and _uses_gpu(call):
            raise LanescopeError(
                f"{call.name} is compiled for a GPU, and the simulator models a CPU",
                remedy="Use the target halide, or a Halide target with no GPU feature.",
            )
        recipe = recipe_of(call)
        if threads is None:
            job = None if call.refusal else self._begun.pop(call.launcher, None)
            compiled = job.result() if job else compile_recipe(recipe)
            return (timed_by_kernels if compiled.uses_gpu else HalideExecutable)(call, compiled)
        self.options.progress(f"Compiling {call.name!r} with Halide", None)
        is_timed = uses_jit(call) and not (self.options.is_quick or self.traits.is_simulated)
        with contextlib.ExitStack() as stack:
            jit = stack.enter_context(start_jit(call)) if is_timed else None  # compiles meanwhile
            executable = HalideExecutable(call, compile_recipe(recipe, listings=True), threads)
            if uses_jit(call):
                executable.further_notes.append(JIT_DIFFERS)
            if jit and executable.code and can_repeat(executable.compiled):
                self.options.progress(f"Timing {call.name!r} under Halide's JIT", None)
                timed = jit_time(jit)
                executable.further_facts |= timed.facts
                executable.further_notes += timed.notes
        return executable

    @contextlib.contextmanager
    def compiling(self, call: Call) -> Iterator[Callable[[float], bool]]:
        with contextlib.closing(CompileJob(recipe_of(call))) as job:
            self._begun[call.launcher] = job
            try:
                yield job.wait
            finally:
                self._begun.pop(call.launcher, None)

    def addendum(self, call: Call) -> Addendum | None:
        if self.traits.is_simulated or _uses_gpu(call) or not uses_jit(call):
            return None
        with start_jit(call) as jit:
            return jit_time(jit) if can_repeat(compile_recipe(recipe_of(call), True)) else None

    def serve(self, call: Call) -> float | None:
        """A call with a recipe has run under Halide itself, and is only being recorded."""
        if call.recipe is not None:
            return None
        if call.launcher not in self._served:
            self.options.progress(f"Compiling {call.name!r} with Halide", None)
            with phases.compiling(call.pipeline, call.name):
                self._served[call.launcher] = compile_recipe(recipe_of(call), listings=True)
        inputs = len(call.signature.inputs)
        residency.before_host_run(call.arrays[:inputs], call.arrays[inputs:])
        return HalideExecutable(call, self._served[call.launcher]).run()

    def arm_assembly(self, call: Call) -> Text:
        recipe = recipe_of(call)
        kept = (word for word in recipe.target.split("-") if word.startswith(_KEPT_FOR_ARM))
        recipe = replace(recipe, target="-".join(["arm-64-linux", *kept]))
        return HalideCode(call, compile_recipe(recipe, listings=True, to_run=False)).assembly.text

    def recorder(self, call: Call) -> Recorder:
        if _uses_gpu(call):
            return GpuRecorder(call, self, self.notes(call))
        return super().recorder(call)

    def notes(self, call: Call) -> list[str]:
        """On how the call differs from what the target's name says."""
        return []

    def hardware(self, call: Call) -> Hardware:
        host = super().hardware(call)
        host = replace(
            host, description=f"Halide {require_halide()} on {host.description}", knows_sizes=False
        )
        return replace(host, kind="gpu", timing="on a device") if _uses_gpu(call) else host


def _uses_gpu(call: Call) -> bool:
    features = call.recipe.target.split("-") if call.recipe else call.features
    return not GPU_FEATURES.isdisjoint(features)


TARGET = HalideTarget
