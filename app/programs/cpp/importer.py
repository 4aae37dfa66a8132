"""Makes a dumped pipeline again in our language: the same definitions and directives, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from ... import halide as hl
from ...base.source import CallChain, Span
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, node
from ...engine.ir.pipeline import OUTERMOST, Constraint, Loop, LoopKind
from ...halide.buffers.slots import BufferSlot, ScalarSlot
from ...halide.expressions import nodes
from ...halide.expressions.diagnostics import mistake
from ...halide.expressions.expr import wrap
from ...halide.expressions.locations import attributed_to
from ...halide.expressions.variables import implicit_index
from ...halide.funcs.definitions import define
from ...halide.funcs.function import Function, called, output_slots
from ...halide.funcs.wrappers import is_plain_copy
from . import messages as m
from .expressions import Expressions, type_of
from .locator import Locator
from .naming import CppNames

_PYTHON_NAMES = {"in": "in_", "async": "async_"}
_MAKERS = ("in", "clone_in", "rfactor")
_LOOP_KINDS = (  # by Halide's ForType
    LoopKind.SERIAL, LoopKind.PARALLEL, LoopKind.VECTORIZED, LoopKind.UNROLLED, None,
    LoopKind.GPU_BLOCK, LoopKind.GPU_THREAD, LoopKind.GPU_LANE,
)  # fmt: skip
_COPY = "halide_buffer_copy"


class Importer:
    """`slots` and `funcs` are by Halide's names. The slots are there even if `build` refuses."""

    def __init__(self, dump: m.PipelineDump, locator: Locator, names: CppNames) -> None:
        self._dump, self._locator, self._names = dump, locator, names
        self._dumps = {func.name: func for func in dump.funcs}
        self.funcs: dict[str, Function] = {}
        self.loops: dict[str, str] = {}  # our name for each of Halide's
        self.slots: dict[str, BufferSlot | ScalarSlot] = {}
        self._branches: dict[tuple[str, int, tuple[int, ...]], hl.Stage] = {}
        self._labels: Counter[str] = Counter()
        self._defining = ""
        self._rvars: dict[str, Node] = {}  # those of the update that is being defined
        self._steps: dict[str, list[tuple[int, Callable[[], None]]]] = {}  # yet to do, by Func
        self._makers = {
            each.result.func: each
            for func in dump.funcs
            for each in sorted(func.directives, reverse=True, key=lambda each: each.step)
            if each.name in _MAKERS and each.result
        }
        for each in dump.inputs:
            self._declare_input(each)
        results = iter(dump.results)
        for name in dump.outputs:
            count = len(self._dumps[name].stages[0].body.values)
            self._declare_output(name, [next(results) for _ in range(count)])
        for each in (*dump.inputs, *dump.results):
            self.slots[each.name].halide_name = each.name
            self._apply_settings(each)

    def build(self) -> hl.Pipeline:
        """Raises a `HalideError` that says what our language lacks."""
        for func in self._dump.funcs:
            if func.extern_function not in ("", _COPY):
                cause = f"{self._names.func(func.name)} is an extern stage, {func.extern_function}"
                raise mistake(cause, span=self.declared_at(func.name))
            stages = [] if func.name in self._makers else func.stages
            self._steps[func.name] = [(s.step, partial(self._define, func, s)) for s in stages]
            self._steps[func.name] += [
                (d.step, partial(self._direct, func, d)) for d in func.directives
            ]
            self._steps[func.name].sort(key=lambda step: step[0])
        order = sorted((step, name) for name, steps in self._steps.items() for step, _ in steps)
        for step, name in order:
            self._run_until(name, step)
        for func in self._dump.funcs:
            self._finish(func)
        with attributed_to(self._locator.start):
            pipeline = hl.Pipeline([hl.Func._of(self.funcs[name]) for name in self._dump.outputs])
            made = Expressions(self._dump.nodes, self, self._locator.start)
            pipeline._requirements = tuple(
                made.requirement(made[condition], nodes.int32(0), error)
                for condition, error in self._dump.requirements
            )
        return pipeline

    def span_of(self, site: int, operator: str) -> Span | None:
        return self._locator.expression(site, operator)

    def chain_of(self, site: int) -> CallChain:
        return self._locator.chain(site)

    def reference(self, described: m.IRNode, args: tuple[Node, ...]) -> Node:
        name = described.name
        if described.kind == "Var":
            return self._rvars.get(name) or nodes.variable(self._names.loop(name))
        if described.kind == "Func":
            return self._defined(name).call(args, described.element)
        buffer, field, dimension = [*name.rsplit(".", 2), "", ""][:3]
        match described.kind, self.slots.get(buffer if described.kind == "Shape" else name), field:
            case "Param", ScalarSlot() as scalar, _:
                return node(Op.PARAM, scalar.type, (), scalar)
            case "Image", BufferSlot() as image, _:
                return image.access(args)
            case "Shape", BufferSlot() as image, "min" | "extent" | "stride" as known:
                return image.shape_field(int(dimension), known)
        raise mistake(f"it uses {name}, which only Halide's runtime has")

    def _declare_input(self, each: m.ParameterDump) -> None:
        name = self._names.parameter(each.name)
        with attributed_to(self._names.declaration(each.name, "p") or self._locator.start):
            if each.dimensions is None:
                self.slots[each.name] = ScalarSlot(type_of(each.type), name)
            else:
                slot = self.slots[each.name] = BufferSlot(type_of(each.type), each.dimensions, name)
                slot.is_embedded = each.embedded is not None

    def _declare_output(self, name: str, results: list[m.ParameterDump]) -> None:
        """Its buffers come first, since any expression may ask for their shapes."""
        with attributed_to(self.declared_at(name)):
            function = self._new_function(name)
            function.required_types = tuple(type_of(each.type) for each in results)
            function.required_dimensions = results[0].dimensions
            slots = output_slots(function)
        self.slots.update(zip((each.name for each in results), slots, strict=True))
        if name in self._makers:
            self._makers.pop(name)  # it is taken as it ended up, and not made from another

    def _apply_settings(self, each: m.ParameterDump) -> None:
        slot = self.slots[each.name]
        span = slot.span or self._locator.start
        made = Expressions(each.nodes, self, span)
        if isinstance(slot, ScalarSlot):
            found = {
                setting.what: nodes.cast(slot.type, made[setting.node]) for setting in each.settings
            }
            slot.low, slot.high = found.get("min_value"), found.get("max_value")
            slot.estimate, slot.default = found.get("estimate"), found.get("default")
            slot.value = slot.checked(found["value"].value) if "value" in found else slot.value
            return
        slot.constraints = []
        for what, dimension, index, site in [] if slot.is_embedded else each.settings:
            match what:
                case "host_alignment":
                    slot.host_alignment = made[index].value
                case "min_estimate":
                    slot.estimates[dimension, "min"] = made[index]
                case "extent_estimate":
                    slot.estimates[dimension, "extent"] = made[index]
                case "min" | "extent" | "stride":
                    place = self._locator.directive(site) or span
                    slot.constraints.append(Constraint(dimension, what, made[index], place))

    def declared_at(self, name: str) -> Span:
        stages = self._dumps[name].stages if name in self._dumps else []
        site = stages[0].site if stages else -1
        found = self._names.declaration(name, "f", site) or self._locator.expression(site)
        return found or self._locator.start

    def _new_function(self, name: str) -> Function:
        label = self._names.func(name).replace(".", "_")
        with attributed_to(self.declared_at(name)):
            function = self.funcs[name] = Function(label)
        # Schedules tell Funcs of one label apart by this name, so only this pipeline decides it.
        function.name = f"{label}${self._labels[label]:04}" if self._labels[label] else label
        self._labels[label] += 1
        return function

    def _function(self, name: str) -> Function:
        """A directive may name a Func that is outside the pipeline, which then stays undefined."""
        if name in self._makers and name not in self.funcs:
            maker = self._makers[name]
            self._run_until(maker.receiver.func, maker.step)
        return self.funcs.get(name) or self._new_function(name)

    def _defined(self, name: str) -> Function:
        """Halide's own passes, such as `propagate_adjoints`, can make a Func call a later one."""
        if name in self._steps and name not in self._makers and name != self._defining:
            self._run_until(name, max(stage.step for stage in self._dumps[name].stages))
        return self._function(name)

    def _run_until(self, name: str, last: int) -> None:
        steps = self._steps[name]
        while steps and steps[0][0] <= last:
            steps.pop(0)[1]()

    def _define(self, func: m.FuncDump, stage: m.StageDump) -> None:
        function, body = self._function(func.name), stage.body
        span = self._locator.expression(stage.site) or function.created_at
        outer = self._defining, self._rvars
        self._defining, self._rvars = func.name, {}
        with attributed_to(span, self.chain_of(stage.site)):
            domain = self._domain(body, span) if body.rvars else None
            made = Expressions(body.nodes, self, span)
            if domain is not None and body.predicate is not None:
                domain.where(wrap(made[body.predicate]))
            define(
                function, [made[each] for each in body.args], [made[each] for each in body.values]
            )
        self._defining, self._rvars = outer
        if len(func.stages) == 1 and all(implicit_index(name) >= 0 for name in func.args):
            value = function.stages[0].values[0]
            reads_image = value.op is Op.IMAGE or (
                value.op is Op.CALL and called(value).passes_image
            )
            function.passes_image = reads_image and is_plain_copy(function)

    def _domain(self, body: m.StageBody, span: Span) -> hl.RDom:
        bounds = Expressions(
            body.nodes[: max(max(each[1:]) for each in body.rvars) + 1], self, span
        )
        stem = body.rvars[0][0].rpartition("$")[0] or body.rvars[0][0]
        with attributed_to(self._names.declaration(stem, "r") or span):
            ranges = [(wrap(bounds[low]), wrap(bounds[extent])) for _, low, extent in body.rvars]
            domain = hl.RDom(ranges, self._names.loop(stem))
        for (name, _, _), rvar in zip(body.rvars, domain, strict=True):
            self._rvars[name], self.loops[name] = rvar._as_node(), rvar.name()
        return domain

    def _direct(self, func: m.FuncDump, directive: m.DirectiveDump) -> None:
        self._function(func.name)
        span = self._locator.directive(directive.site) or self.funcs[func.name].created_at
        made = Expressions(directive.nodes, self, span)
        with attributed_to(span, self.chain_of(directive.site)):
            receiver = self._value(directive.receiver, func, made)
            args = [self._value(each, func, made) for each in directive.args]
            match directive.name, args:
                case "tile", [list(olds), list(outers), list(inners), list(factors), list(tails)]:
                    assert isinstance(receiver, hl.Func | hl.Stage)
                    for split in zip(olds, outers, inners, factors, tails, strict=True):
                        receiver.split(*split)
                    result: object = receiver.reorder(*inners, *outers)
                case name, _:
                    result = getattr(receiver, _PYTHON_NAMES.get(name, name))(*args)
        match directive.result, result:
            case m.FuncValue(name), hl.Func() as new if self._makers.get(name) is directive:
                self.funcs[name] = new._function
            case m.StageValue(name, stage, branch), hl.Stage() as new if branch:
                self._branches[name, stage, branch] = new

    def _value(self, value: m.Value, owner: m.FuncDump, made: Expressions) -> object:
        match value:
            case m.FuncValue(name):
                return hl.Func._of(self._function(name))
            case m.StageValue(name, stage, branch):
                if branch:
                    return self._branches[name, stage, branch]
                if name not in self._dumps:
                    raise mistake(f"it is computed with {name}, which is not in the pipeline")
                return hl.Stage(self._function(name), stage)
            case m.LoopValue(name, is_rvar):
                return self._loop(name, is_rvar)
            case m.ExprValue(index):
                return wrap(None if index is None else made[index])
            case m.BufferValue(name):
                slot = self.slots.get(name)
                if not isinstance(slot, BufferSlot):
                    raise mistake(f"it prefetches {name}, which it does not read")
                return hl.OutputImageParam._of(slot)
            case m.LevelValue(index):
                return self._level(owner.levels[index])
            case m.EnumValue(enum, member):
                if member not in map(int, getattr(hl, enum)):
                    raise mistake(f"it uses a {enum} that only Halide's own compiler has")
                return getattr(hl, enum)(member)
            case m.ListValue(items):
                return [self._value(item, owner, made) for item in items]
            case m.PlainValue(plain):
                return plain

    def _loop(self, name: str, is_rvar: bool) -> hl.Var | hl.RVar:
        return (hl.RVar if is_rvar else hl.Var)(self.loops.get(name) or self._names.loop(name))

    def _level(self, level: m.LevelDump) -> hl.LoopLevel:
        if level.func:
            owner = hl.Func._of(self._function(level.func))
            return hl.LoopLevel(owner, self._loop(level.var, level.is_rvar), level.stage)
        return hl.LoopLevel.root() if level.var == "__root" else hl.LoopLevel.inlined()

    def _finish(self, func: m.FuncDump) -> None:
        """Checks that the directives have left our Func as they left Halide's."""
        function = self._function(func.name)
        function.trace, function.trace_tags = frozenset(func.traced), tuple(func.trace_tags)
        if func.extern_function:
            return
        agrees = len(function.stages) == len(func.stages)
        agrees &= function.is_inline == func.is_inlined or func.name in self._dump.outputs
        for ours, theirs in zip(function.stages, func.stages, strict=False):
            pairs = _paired(ours.loops, theirs.loops)
            agrees &= pairs is not None
            for name, loop in pairs or ():
                self.loops.setdefault(name, loop)
        for name in func.args:  # for those that a split has replaced
            self.loops.setdefault(name, self._names.loop(name))
        if not agrees:
            raise mistake(
                f"the schedule of {function.label} was not made by scheduling directives alone",
                span=function.created_at,
            )


def _paired(
    ours: Sequence[Loop], theirs: Sequence[tuple[str, int]]
) -> list[tuple[str, str]] | None:
    """Halide's name and ours for each loop, unless they differ in number or in kind."""
    named = [(name.rpartition(".")[2], _LOOP_KINDS[kind]) for name, kind in theirs]
    # We keep the outermost loop in place, and move a stand-in.
    named = [(name, kind) for name, kind in named if name != OUTERMOST]
    loops = [loop for loop in ours if loop.name != OUTERMOST and not loop.name.endswith(".moved")]
    if [loop.kind for loop in loops] != [kind for _, kind in named]:
        return None
    return [(name, loop.name) for (name, _), loop in zip(named, loops, strict=True)]
