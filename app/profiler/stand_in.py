"""A quick schedule for a call that is only being captured, where its own would take very long."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..engine.ir.expr import Expr, Op, postorder
from ..engine.ir.pipeline import FuncDef, PipelineDef
from ..engine.launcher import Launcher
from ..engine.runtime.opencl import GPU_FEATURES
from ..halide.internal import clear_schedule, funcs_by_key
from .calls import Call
from .identity import Identity, identity_of

_MOST_EVALUATIONS = 200  # of an inlined Func, for each point of a stored one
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
        """The call itself, or one with the same results in which reused Funcs are stored."""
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
            quick.launcher.compiled(other.shapes, other.values)
        except LanescopeError:  # such as a Func that is read at an index with no bounds
            return call
        return other


def _quick(call: Call) -> _Quick | None:
    reused, evaluations = _reuse(call.pipeline)
    if evaluations <= _MOST_EVALUATIONS or _has_effects(call.pipeline):
        return None
    draft = call.draft()
    clear_schedule(draft.pipeline)
    for func in funcs_by_key(draft.pipeline).values():
        if func._function.stages[0].span in reused or func.has_update_definition():
            func.compute_root()
    rebuilt = draft.rebuilt(range(len(call.values)))
    launcher = Launcher(rebuilt.definition, call.features - GPU_FEATURES)
    return _Quick(launcher, rebuilt.buffers, list(map(int, rebuilt.values)))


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
