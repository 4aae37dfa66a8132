"""What the offers of one menu share."""

from __future__ import annotations

from dataclasses import replace

from ...halide.expressions.datatypes import public_type
from ...halide.funcs.function import Function
from ...profiler.findings.fixes import Steps
from ...profiler.targets.base import Target
from ...schedule.directive import Directive, FuncArg, LoopArg
from ...schedule.tails import GUARD, Tails
from ..captured import CapturedPipeline

_NPU_VECTOR_BYTES, _GPU_LANES = 256, 4


class MenuContext:
    def __init__(self, pipeline: CapturedPipeline, target: Target) -> None:
        self.pipeline, self.target = pipeline, target
        self.uses_npu, self.uses_gpu = (
            target.traits.runs_on == "npu",
            pipeline.call.launcher.uses_gpu,
        )
        self._tails = Tails(pipeline.snapshot.definition)

    def steps(self, function: Function, stage: int = 0) -> Steps:
        return Steps(self.pipeline.keys[function], stage)

    def arg(self, function: Function) -> FuncArg:
        return FuncArg(self.pipeline.keys[function])

    def vector_lanes(self, function: Function) -> int:
        if self.uses_npu:
            return _NPU_VECTOR_BYTES // function.types[0].bytes
        if self.uses_gpu:
            return _GPU_LANES
        return self.pipeline.snapshot.target.natural_vector_size(public_type(function.types[0]))

    def unguarded_where_safe(self, directive: Directive) -> Directive:
        func = self.pipeline.snapshot.funcs.get(self.pipeline.functions.get(directive.func))  # type: ignore[arg-type]
        if func is None or directive.args[-1:] != (GUARD,):
            return directive
        factors = [arg for arg in directive.args if isinstance(arg, int)]
        for loop, factor in zip(directive.args, factors, strict=False):
            assert isinstance(loop, LoopArg)
            if self._tails.for_split(func, directive.stage, loop.name, factor):
                return directive
        return replace(directive, args=directive.args[:-1])
