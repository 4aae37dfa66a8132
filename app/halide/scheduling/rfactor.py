"""`rfactor`: turns one reduction into partial results and a merge.

    f[x] += g[r.x, r.y]        becomes        f_intm[x, u] = 0
                                              f_intm[x, u] += g[r.x, u]
                                              f[x] += f_intm[x, r.y]

Splits and fuses of RVars are first written into the expressions, so that each loop is a plain RVar.
Where a partial result that saw no point could win a tie, it has one more value: whether it saw any.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...base.source import Site
from ...engine.ir.build import FALSE, TRUE
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, node
from ...engine.ir.pipeline import Fuse, Loop, ReductionVar, Rename, Split
from ...engine.ir.types import BOOL, I32
from ..expressions import nodes
from ..expressions.diagnostics import listed, mistake
from ..expressions.variables import LoopLike, Var, to_loop
from ..funcs import randomness
from ..funcs.associativity import Monoid, find_monoids
from ..funcs.definitions import define
from ..funcs.function import Function, StageState, default_loops, redirect_calls
from ..funcs.races import ordered_rvars
from .loops import LoopEditor


def factor(editor: LoopEditor, pairs: Sequence[Sequence[LoopLike]]) -> Function:
    function, stage = editor.function, editor.stage
    monoids = _checked_monoids(editor)
    kept = _kept_loops(editor, pairs)
    flat = _flatten_rvars(stage)

    partial = Function(f"{function.name}_intm")
    partial.shown_as = f"{function.label}_intm"
    new_vars = tuple(map(nodes.variable, kept.values()))
    identities = [monoid.identity for monoid in monoids]
    is_flagged = any(monoid.identity_can_win for monoid in monoids) and _may_be_empty(
        flat, function
    )
    define(partial, function.pure_args() + new_vars, identities + [FALSE] * is_flagged)
    partial.stages[0].span = partial.written[0].span = editor.span
    partial.storage[: len(function.args)] = [replace(dim) for dim in function.storage]
    partial.add_stage(_partial_stage(flat.copy(), function, partial, kept))
    randomness.count_definition()
    partial.frozen = True

    vars(stage).update(vars(_merge_stage(flat, function, partial, kept, monoids)))
    stage.span = editor.span
    return partial


def _checked_monoids(editor: LoopEditor) -> list[Monoid]:
    if editor.index == 0 or not editor.stage.rvars:
        raise editor.error(
            f"{editor.name} has no RDom to factor",
            "Call rfactor on an update, as in f.update().rfactor(r.y, u).",
        )
    monoids = find_monoids(editor.function, editor.stage)
    if monoids is None:
        raise editor.error(
            f"{editor.name} cannot be factored, as its operator is not known to be associative",
            "Write it as the old value combined by one of + - * min max & | ^ with terms that do"
            " not read the Func, or as argmin and argmax are written.",
        )
    return monoids


def _may_be_empty(stage: StageState, function: Function) -> bool:
    """Whether some partial result might see no point."""
    extents = (nodes.constant_int(rvar.extent) or 0 for rvar in stage.rvars)
    return stage.predicate is not None or stage.args != function.pure_args() or min(extents) < 1


def _kept_loops(editor: LoopEditor, pairs: Sequence[Sequence[LoopLike]]) -> dict[str, str]:
    """The Var that takes the place of each RVar, innermost loop first."""
    taken = {loop.name for loop in editor.stage.loops} | set(editor.function.args)
    kept: dict[str, str] = {}
    for rvar, var in sorted(pairs, key=lambda pair: editor.position(pair[0])):
        if not to_loop(rvar).is_rvar or not isinstance(var, Var):
            raise TypeError("rfactor() takes pairs of an RVar and a Var")
        if var.name() in taken or to_loop(rvar).name() in kept:
            raise editor.error(
                f"rfactor needs a new Var for each RVar, but {var.name()} is in use",
                f"Use a Var other than {listed(sorted(n for n in taken if '__' not in n))}.",
            )
        taken.add(var.name())
        kept[to_loop(rvar).name()] = var.name()
    return kept


def _flatten_rvars(original: StageState) -> StageState:
    """The same stage, with an RVar for each reduction loop and no splits among them."""
    stage = original.copy()
    rvars = {rvar.name: rvar for rvar in stage.rvars}
    steps, stage.splits = stage.splits, []
    for step in steps:
        consumed = (step.inner, step.outer) if isinstance(step, Fuse) else (step.old,)
        if not any(name in rvars for name in consumed):
            stage.splits.append(step)
        elif isinstance(step, Split):
            _apply_split(stage, rvars, step)
        elif isinstance(step, Rename):
            rvars[step.new] = replace(rvars.pop(step.old), name=step.new)
            _replace(stage, {step.old: nodes.variable(step.new)})
        else:
            _apply_fuse(stage, rvars, step)
    stage.rvars = tuple(rvars[loop.name] for loop in stage.loops if loop.is_reduction)
    return stage


def _replace(stage: StageState, values: dict[str, Node]) -> None:
    stage.map_computed(lambda root: nodes.substitute(root, values))


def _index(op: Op, a: Node, b: Node | int, step: Split | Fuse) -> Node:
    """Index arithmetic that is blamed on the directive."""
    operand = nodes.int32(b) if isinstance(b, int) else b
    return node(op, BOOL if op is Op.LT else I32, (a, operand), None, Site(step.span))


def _apply_split(stage: StageState, rvars: dict[str, ReductionVar], step: Split) -> None:
    old, zero = rvars.pop(step.old), nodes.int32(0)
    last = _index(Op.SUB, old.extent, 1, step)
    count = _index(Op.DIV, _index(Op.ADD, last, step.factor, step), step.factor, step)
    start = _index(Op.MUL, nodes.variable(step.outer), step.factor, step)
    offset = position = _index(Op.ADD, start, nodes.variable(step.inner), step)
    extent, size = nodes.constant_int(old.extent), nodes.constant_int(step.factor)
    if extent is not None and size is not None:
        count = nodes.int32(-(-extent // size))
    has_tail = extent is None or size is None or extent % size != 0
    if has_tail:
        position = node(Op.PROMISE, I32, (offset, zero, last), None, offset.site)
    _replace(stage, {step.old: _index(Op.ADD, position, old.min, step)})
    if has_tail:
        inside = _index(Op.LT, offset, old.extent, step)
        inside = node(Op.LIKELY, BOOL, (inside,), None, inside.site)  # so Halide peels the tail
        # A bound on the new Var can take it below zero, where the promise would not hold.
        inside = nodes.binary(Op.AND, inside, _index(Op.LT, nodes.int32(-1), offset, step))
        tests = inside if stage.predicate is None else nodes.binary(Op.AND, inside, stage.predicate)
        stage.predicate = tests
    rvars[step.inner] = ReductionVar(step.inner, zero, step.factor, step.span)
    rvars[step.outer] = ReductionVar(step.outer, zero, count, step.span)


def _apply_fuse(stage: StageState, rvars: dict[str, ReductionVar], step: Fuse) -> None:
    if step.inner not in rvars or step.outer not in rvars:
        raise mistake(
            f"rfactor cannot follow the fuse of a Var with an RVar into {step.fused}",
            "Call rfactor first, and fuse the loops of the Func that it returns.",
        )
    inner, outer, fused = rvars.pop(step.inner), rvars.pop(step.outer), nodes.variable(step.fused)
    _replace(
        stage,
        {
            rvar.name: _index(Op.ADD, _index(op, fused, inner.extent, step), rvar.min, step)
            for rvar, op in ((inner, Op.MOD), (outer, Op.DIV))
        },
    )
    extent = _index(Op.MUL, inner.extent, outer.extent, step)
    rvars[step.fused] = ReductionVar(step.fused, nodes.int32(0), extent, step.span)


def _partial_stage(
    stage: StageState, function: Function, partial: Function, kept: dict[str, str]
) -> StageState:
    new_vars = {rvar: nodes.variable(var) for rvar, var in kept.items()}
    _replace(stage, new_vars)
    # As in Halide, a tail or a bound on a new Var reads nothing beyond the RDom.
    for rvar in (each for each in stage.rvars if each.name in kept):
        var, end = new_vars[rvar.name], nodes.binary(Op.ADD, rvar.min, rvar.extent)
        for test in (nodes.binary(Op.LE, rvar.min, var), nodes.binary(Op.LT, var, end)):
            former = stage.predicate
            stage.predicate = test if former is None else nodes.binary(Op.AND, former, test)
    extra = tuple(new_vars.values())
    stage.map_computed(lambda root: redirect_calls(root, function, partial, extra))
    stage.args += extra
    if len(partial.types) > len(function.types):
        stage.values += (nodes.binary(Op.OR, partial.call(stage.args, len(function.types)), TRUE),)
    stage.rvars = tuple(rvar for rvar in stage.rvars if rvar.name not in kept)
    stage.loops = [
        replace(loop, name=kept[loop.name], is_reduction=False) if loop.name in kept else loop
        for loop in stage.loops
    ]
    stage.ordered = ordered_rvars(partial, stage)
    stage.specializations, stage.fuse_level, stage.scheduled = [], None, False
    stage.conditions = ()
    stage.prefetches = [
        replace(each, at=kept.get(each.at, each.at), along=kept.get(each.along, each.along))
        for each in stage.prefetches
    ]
    return stage


def _merge_stage(
    stage: StageState,
    function: Function,
    partial: Function,
    kept: dict[str, str],
    monoids: list[Monoid],
) -> StageState:
    args = function.pure_args()
    scattered = [var.name for var, arg in zip(args, stage.args, strict=True) if arg is not var]
    old = [function.call(args, i) for i in range(len(monoids))]
    at_rvars = args + tuple(map(nodes.variable, kept))
    new = [partial.call(at_rvars, i) for i in range(len(monoids))]
    is_flagged = len(partial.types) > len(function.types)
    stage.args, stage.predicate = args, partial.call(at_rvars, len(monoids)) if is_flagged else None
    stage.values = tuple(monoid.combine(old, new) for monoid in monoids)
    stage.rvars = tuple(rvar for rvar in stage.rvars if rvar.name in kept)
    remaining: list[Loop] = [
        loop for loop in stage.loops[:-1] if loop.name in kept or not loop.is_reduction
    ]
    stage.loops = remaining + default_loops((), scattered)
    stage.ordered, stage.prefetches = set(kept), []
    return stage
