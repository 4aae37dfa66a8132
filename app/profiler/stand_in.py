"""A quick schedule for a call that is only being captured, where its own would take very long."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..engine.ir.expr import Expr, Op, postorder
from ..engine.ir.pipeline import FuncDef, LoopKind, PipelineDef
from ..engine.launcher import Launcher
from ..engine.lower import build_program
from ..engine.runtime.opencl import GPU_FEATURES
from ..halide import Func, TailStrategy, Var
from ..halide.internal import clear_schedule, funcs_by_key
from .calls import Call
from .identity import Identity, identity_of

_MOST_EVALUATIONS = 200  # of an inlined Func, for each point of a stored one
_WORTH_A_DEVICE = 4 << 20  # bytes of buffers
_WINDOW = 9  # a guess at how many points a reduction that slides reads
_WHOLE_DOMAIN = 1000  # and at how many a scan or a histogram computes, to give one


class _Quick(NamedTuple):
    launcher: Launcher
    arrays: list[int]  # the place of each of its arguments in the program's call
    values: list[int]


class StandIns:
    def __init__(self) -> None:
        self._known: dict[Identity, _Quick | None] = {}

    def for_call(self, call: Call) -> Call:
        """The call itself, or one with the same results in which reused Funcs are stored.

        A large call for a GPU that has no kernels also gets simple ones.
        """
        if (identity := identity_of(call)) not in self._known:
            self._known[identity] = _quick(call)
        quick = self._known[identity]
        if quick is None or call.is_in_place:
            return call
        arrays, values = call.arrays, call.values
        other = Call(
            quick.launcher, [arrays[n] for n in quick.arrays], [values[n] for n in quick.values]
        )
        try:
            if quick.launcher.uses_gpu:
                build_program(other.pipeline, other.shapes, other.values)
            else:
                quick.launcher.compiled(other.shapes, other.values)
        except LanescopeError:  # such as a Func that is read at an index with no bounds
            return call
        return other


def _quick(call: Call) -> _Quick | None:
    reused, evaluations = _reuse(call.pipeline)
    is_for_gpu = call.launcher.uses_gpu and call.size >= _WORTH_A_DEVICE
    needs_kernels = is_for_gpu and not _has_kernels(call.pipeline)
    if (evaluations <= _MOST_EVALUATIONS and not needs_kernels) or _has_effects(call.pipeline):
        return None
    draft = call.draft()
    clear_schedule(draft.pipeline)
    outputs = draft.pipeline._functions
    for func in funcs_by_key(draft.pipeline).values():
        if func._function.stages[0].span in reused or func.has_update_definition():
            func.compute_root()
        elif func._function not in outputs:
            continue
        if needs_kernels:
            _tile_for_gpu(func)
    rebuilt = draft.rebuilt(range(len(call.values)))
    features = call.features if needs_kernels else call.features - GPU_FEATURES
    launcher = Launcher(rebuilt.definition, features)
    return _Quick(launcher, rebuilt.buffers, list(map(int, rebuilt.values)))


def _has_kernels(pipeline: PipelineDef) -> bool:
    stages = [stage for func in pipeline.funcs for stage in func.stages]
    stages += [s.definition for stage in stages for s in stage.specializations if s.definition]
    return any(loop.kind is LoopKind.GPU_BLOCK for stage in stages for loop in stage.loops)


def _tile_for_gpu(func: Func) -> None:
    """A thread for each point of the first two pure dimensions. A stage with none is the host's."""
    for index, state in enumerate(func._function.stages):
        stage = func.update(index - 1) if index else func
        places = zip(func.args(), state.args, strict=True)
        pure = [var for var, at in places if at.op is Op.VAR and at.name == var.name()]
        tiled = pure[:2]
        if tiled:
            inner = [Var() for _ in tiled]
            stage.reorder(*pure[2:], *tiled)
            stage.gpu_tile(*tiled, *inner, *(16, 8)[: len(tiled)], TailStrategy.GuardWithIf)
        elif index:
            func.update(index - 1).unscheduled()


def _values(func: FuncDef) -> list[Expr]:
    return [root for stage in func.stages for root in (*stage.values, *stage.args)]


def _has_effects(pipeline: PipelineDef) -> bool:
    """What a pipeline prints depends on its schedule."""
    nodes = postorder(root for func in pipeline.funcs for root in _values(func))
    return any(func.trace for func in pipeline.funcs) or any(n.op is Op.PRINT for n in nodes)


def _reuse(pipeline: PipelineDef) -> tuple[set[object], int]:
    """Where the Funcs are defined whose points are read often, and the most evaluations of one."""
    evaluations: Counter[FuncDef] = Counter()
    places: dict[FuncDef, dict[object, int]] = {func: {} for func in pipeline.funcs}
    for func in reversed(pipeline.funcs):
        if func.compute_at is not None:
            evaluations[func] = 1
        elif not func.outputs and _runs_whole(func):
            evaluations[func] *= _WHOLE_DOMAIN
        for node in postorder(root.plain for root in _values(func)):
            if node.op is Op.CALL and (callee := node.callee.func) is not func:
                reads = _WINDOW if any(_slides(arg, func) for arg in node.args) else 1
                evaluations[callee] += evaluations[func] * reads
                places[callee][node.args] = reads
    reused: set[object] = {func.span for func, reads in places.items() if sum(reads.values()) > 1}
    return reused, max(evaluations.values())


def _runs_whole(func: FuncDef) -> bool:
    """Whether an update writes where its RDom says, so that one point needs all of the others."""
    return any(
        stage.rvars and tuple(arg.payload for arg in stage.args) != func.args
        for stage in func.stages
    )


def _slides(coordinate: Expr, func: FuncDef) -> bool:
    is_pure = {str(node.name) in func.args for node in postorder([coordinate]) if node.op is Op.VAR}
    return len(is_pure) > 1
