"""A Func's schedule, as the directives that make it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..base.errors import LanescopeError
from ..engine.ir.expr import Expr, Op, postorder
from ..engine.ir.pipeline import (
    OUTERMOST,
    Bound,
    Definition,
    FuncDef,
    Fuse,
    Level,
    LoopKind,
    Split,
    Tail,
)
from .dialect import Dialect, Names

_MARKS = {
    LoopKind.PARALLEL: "parallel",
    LoopKind.VECTORIZED: "vectorize",
    LoopKind.UNROLLED: "unroll",
    LoopKind.GPU_BLOCK: "gpu_blocks",
    LoopKind.GPU_THREAD: "gpu_threads",
    LoopKind.GPU_LANE: "gpu_lanes",
}
_WIDTH = 92

# How a stage writes one of its loops: given the stage, the loop's name and whether it reduces.
LoopName = Callable[[Definition, str, bool], str]


class ScheduleWriter:
    def __init__(
        self,
        dialect: Dialect,
        names: Names,
        lines: list[str],
        expression: Callable[[Expr], object],
        loop_name: LoopName,
    ) -> None:
        self._dialect, self._names, self._lines = dialect, names, lines
        self._expression, self._loop_name = expression, loop_name

    def write(self, func: FuncDef) -> None:
        name = self._names[func]
        for index, stage in enumerate(func.stages):
            own = [] if index else list(self._whole_func(func))
            self._stage(func, stage, stage, self._stage_name(func, index), own)
            if index and self._is_partly_scheduled(func, stage):
                self._chain(f"{name}.update({index - 1})", ["unscheduled()"])

    def _is_partly_scheduled(self, func: FuncDef, stage: Definition) -> bool:
        """Halide warns of an update that is left alone while another stage is scheduled."""
        touched = [bool(s.specializations or [*self._loops(func, s, s)]) for s in func.stages]
        return any(touched) and not touched[func.stages.index(stage)]

    def _stage_name(self, func: FuncDef, index: int) -> str:
        return self._names[func] + (f".update({index - 1})" if index else "")

    def _chain(self, subject: str, directives: list[str]) -> None:
        line = ""
        for directive in directives:
            if line and len(subject + line + directive) > _WIDTH:
                self._lines.append(subject + line + self._dialect.end)
                line = ""
            line += f".{directive}"
        if line:
            self._lines.append(subject + line + self._dialect.end)

    def _stage(
        self, func: FuncDef, base: Definition, stage: Definition, subject: str, own: list[str]
    ) -> None:
        # A specialisation starts from its stage's schedule so far, so it comes first.
        for branch in stage.specializations:
            if branch.definition is None:
                self._chain(subject, [f"specialize_fail({self._dialect.string(branch.message)})"])
                continue
            if [v.plain for v in branch.definition.values] != [v.plain for v in base.values]:
                raise LanescopeError(
                    f"a specialisation of {func.name} with its own rfactor cannot be exported",
                    branch.span,
                    "Call rfactor before specialize.",
                )
            name = self._names.fresh(f"{self._names[func]}_case")
            made = f"{subject}.specialize({self._expression(branch.condition)})"
            self._lines.append(self._dialect.assign("Stage", name, made))
            self._stage(func, base, branch.definition, name, [])
        self._chain(subject, [*own, *self._loops(func, base, stage)])

    def _loops(self, func: FuncDef, base: Definition, stage: Definition) -> Iterator[str]:
        """Replays the splits on the default nest, then orders and marks the loops."""
        reduces = {rvar.name for rvar in stage.rvars}
        pure = [
            name for name, arg in zip(func.args, stage.args, strict=True) if arg.payload == name
        ]
        order = [*(rvar.name for rvar in stage.rvars), *pure, OUTERMOST]

        def loop(name: str) -> str:
            return self._loop_name(base, name, name in reduces)

        if stage.allow_races:
            yield "allow_race_conditions()"
        if stage.atomic:
            yield f"atomic({self._dialect.true})"  # the order has been checked already
        for step in stage.splits:
            if isinstance(step, Fuse):
                old, new = [step.inner, step.outer], [step.fused]
            else:
                old = [step.old]
                new = [step.inner, step.outer] if isinstance(step, Split) else [step.new]
            before = [loop(name) for name in old]
            (reduces.update if old[0] in reduces else reduces.difference_update)(new)
            order = [name for name in order if name not in old[1:]]
            at = order.index(old[0])
            order[at : at + 1] = new
            loops = ", ".join([*before, *map(loop, reversed(new))])
            if isinstance(step, Split):
                factor = self._expression(step.factor)
                is_default = stage is func.stages[0] and step is stage.splits[0]
                tail = f", {self._dialect.member('TailStrategy', step.tail.value)}"
                tail = "" if is_default and step.tail is Tail.SHIFT_INWARDS else tail
                yield f"split({loops}, {factor}{tail})"
            else:
                yield f"{'fuse' if isinstance(step, Fuse) else 'rename'}({loops})"
        wanted = [each.name for each in stage.loops]
        moved = [a for a, b in zip(wanted, order, strict=True) if a != b]
        if moved:
            yield f"reorder({', '.join(map(loop, wanted[: wanted.index(moved[-1]) + 1]))})"
        for each in stage.loops:
            if each.kind in _MARKS:
                yield f"{_MARKS[each.kind]}({loop(each.name)})"
            if each.partition != "auto":
                policy = self._dialect.member("Partition", each.partition.capitalize())
                yield f"partition({loop(each.name)}, {policy})"
        for fetch in stage.prefetches:
            where = f"{loop(fetch.at)}, {loop(fetch.along)}, {self._expression(fetch.offset)}"
            yield f"prefetch({self._names[fetch.target]}, {where})"
        if stage.compute_with and stage is base:
            pairs = [
                self._dialect.pair(loop(each.name), self._dialect.member("LoopAlignStrategy", how))
                for each in stage.loops
                if (how := stage.alignments.get(each.name))
            ]
            align = f", {self._dialect.listed(pairs)}" if pairs else ""
            yield f"compute_with({self._loop_level(stage.compute_with)}{align})"

    def _level_loop(self, level: Level) -> str:
        assert level.func is not None
        stages = level.func.stages if level.stage is None else [level.func.stages[level.stage]]
        for stage in reversed(stages):
            branches = [each.definition for each in stage.specializations if each.definition]
            for loop in (loop for variant in (stage, *branches) for loop in variant.loops):
                if loop.name == level.var:
                    return self._loop_name(stage, loop.name, loop.is_reduction)
        return self._loop_name(stages[-1], level.var, False)

    def _loop_level(self, level: Level) -> str:
        func = self._names[level.func]
        return self._dialect.call("LoopLevel", func, self._level_loop(level), level.stage)

    def _placed(self, at: str, root: str, level: Level) -> str:
        if level.func is None:
            return f"{root}()"
        if level.stage is not None:
            return f"{at}({self._loop_level(level)})"
        return f"{at}({self._names[level.func]}, {self._level_loop(level)})"

    def _whole_func(self, func: FuncDef) -> Iterator[str]:
        def var(name: str) -> str:
            return self._loop_name(func.stages[0], name, False)

        if func.compute_at and not func.outputs:
            yield self._placed("compute_at", "compute_root", func.compute_at)
        if func.store_at and func.store_at != func.compute_at:
            yield self._placed("store_at", "store_root", func.store_at)
        if func.hoist_at:
            yield self._placed("hoist_storage", "hoist_storage_root", func.hoist_at)
        for bound in func.bounds:
            yield self._bound(var(bound.var), bound)
        if tuple(dim.var for dim in func.storage) != func.args:
            yield f"reorder_storage({', '.join(var(dim.var) for dim in func.storage)})"
        for dim in func.storage:
            for name, size in (("align", dim.alignment), ("bound", dim.bound), ("fold", dim.fold)):
                if size is not None:
                    yield f"{name}_storage({var(dim.var)}, {self._expression(size)})"
        if func.memory != "Auto":
            yield f"store_in({self._dialect.member('MemoryType', func.memory)})"
        if func.ring_buffer is not None:
            yield f"ring_buffer({self._expression(func.ring_buffer)})"
        if func.is_async:
            yield f"{self._dialect.asynchronous}()"
        if func.memoize and not _reads_an_input(func):  # Halide cannot key its cache on a buffer
            yield "memoize()"
        yield from (f"add_trace_tag({self._dialect.string(tag)})" for tag in func.trace_tags)
        yield from (f"trace_{what}()" for what in sorted(func.trace))

    def _bound(self, var: str, bound: Bound) -> str:
        if bound.modulus is not None:
            name = "align_extent" if bound.remainder is None else "align_bounds"
            figures = [bound.modulus, bound.remainder]
        else:
            name = "bound_extent" if bound.min is None else "bound"
            figures = [bound.min, bound.extent]
        given = [str(self._expression(figure)) for figure in figures if figure is not None]
        if name == "bound" and bound.extent is None:
            given.append(self._dialect.call("Expr"))
        return f"{name}({var}, {', '.join(given)})"


def _reads_an_input(func: FuncDef) -> bool:
    seen, pending = {func}, [func]
    while pending:
        for stage in pending.pop().stages:
            for expr in postorder(filter(None, (*stage.args, *stage.values, stage.predicate))):
                if expr.op is Op.IMAGE:
                    return True
                if expr.op is Op.CALL and expr.callee.func not in seen:
                    seen.add(expr.callee.func)
                    pending.append(expr.callee.func)
    return False
