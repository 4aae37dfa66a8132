"""What the language knows about one Func. A snapshot turns it into the compiler's FuncDef."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from numbers import Number
from typing import TYPE_CHECKING, NamedTuple, cast

from ...base import phases
from ...base.source import Span
from ...engine.ir.expr import Callee, Op, node, postorder, rewrite
from ...engine.ir.expr import Expr as Node
from ...engine.ir.pipeline import (
    OUTERMOST,
    Bound,
    Definition,
    FuncDef,
    Loop,
    Specialization,
    StorageDim,
)
from ...engine.ir.types import Type
from ...schedule.directive import EnumArg, LoopArg
from ...schedule.registry import REPLACED
from ..buffers.slots import BufferSlot
from ..expressions import nodes
from ..expressions.callers import Callers, add_statement
from ..expressions.diagnostics import mistake
from ..expressions.edits import Editable
from ..expressions.enums import DeviceAPI, LoopAlignStrategy, PrefetchBoundStrategy, TailStrategy
from ..expressions.expr import Operand, to_node
from ..expressions.locations import assigned_name, calling_span
from ..expressions.names import fresh_name, unique_name, without_suffix
from ..expressions.variables import RDom, RVar, Var, VarOrRVar, to_loop

if TYPE_CHECKING:
    from .loop_level import LoopLevel

_DEFAULTS = (
    None,
    TailStrategy.Auto,
    DeviceAPI.Default_GPU,
    LoopAlignStrategy.Auto,
    PrefetchBoundStrategy.GuardWithIf,
)


# Told of each definition and directive, and (with True) of a first output as it is compiled.
watchers: list[Callable[[Function, bool], None]] = []


def announce(function: Function, is_compiled: bool = False) -> None:
    phases.defining()
    with phases.during(phases.ASIDE):
        for watcher in watchers:
            watcher(function, is_compiled)


def called(call: Node) -> Function:
    """The Func that a CALL node of the language names."""
    return cast("Function", call.callee.func)


class DirectiveCall(NamedTuple):
    """A call that succeeded, which still names Funcs, levels and Params by reference."""

    name: str
    span: Span
    args: tuple[object, ...]
    stage: int = 0
    conditions: tuple[Node, ...] = ()  # of the specializations that it lies in
    made: Function | None = None
    order: int = 0  # among the calls on all Funcs


@dataclass(eq=False)
class StageState(Definition):
    """A Definition while it is being scheduled."""

    ordered: set[str] = field(default_factory=set)  # loops whose iterations depend on each other
    fuse_level: LoopLevel | None = None
    fuse_span: Span | None = None
    skip_associativity_test: bool = False
    scheduled: bool = False
    conditions: tuple[Node, ...] = ()  # under which this specialization runs, outermost first

    def copy(self) -> StageState:
        return replace(
            self,
            loops=[replace(loop) for loop in self.loops],
            splits=list(self.splits),
            specializations=[_copy_specialization(each) for each in self.specializations],
            prefetches=list(self.prefetches),
            ordered=set(self.ordered),
        )

    def variants(self) -> Iterator[StageState]:
        """This stage and its specializations, at any depth."""
        yield self
        for each in self.specializations:
            if isinstance(each.definition, StageState):
                yield from each.definition.variants()

    def computed(self) -> Iterator[Node]:
        """The expressions that each point evaluates."""
        if self.predicate is not None:
            yield self.predicate
        yield from self.values
        yield from self.args
        for args, values in self.scattered:
            yield from (*values, *args)

    def map_computed(self: Definition, change: Callable[[Node], Node]) -> None:
        self.args = tuple(map(change, self.args))
        self.values = tuple(map(change, self.values))
        self.scattered = tuple(
            (tuple(map(change, args)), tuple(map(change, values)))
            for args, values in self.scattered
        )
        self.predicate = None if self.predicate is None else change(self.predicate)


def _copy_specialization(original: Specialization) -> Specialization:
    stage = original.definition
    return replace(original, definition=stage.copy()) if isinstance(stage, StageState) else original


def default_loops(rvars: Sequence[str], pure_vars: Sequence[str]) -> list[Loop]:
    loops = [Loop(name, is_reduction=True) for name in rvars]
    return loops + [Loop(name) for name in (*pure_vars, OUTERMOST)]


class Function(FuncDef, Editable):
    """`name` is what `Func.name()` gives. Unnamed Funcs are shown under `label`."""

    stages: list[StageState]  # type: ignore[assignment]

    def __init__(self, name: str | None = None) -> None:
        if name is not None and "." in name:
            raise mistake(
                f'"{name}" cannot name a Func: Halide keeps the "." for its own names',
                "Use an underscore instead.",
            )
        super().__init__(unique_name(name) if name else fresh_name("f"), (), (), [], [])
        self.shown_as = without_suffix(name) or name if name else ""
        self.created_at = calling_span()
        self.required_types: tuple[Type, ...] | None = None
        self.required_dimensions: int | None = None
        self.frozen = False
        self.written: list[StageState] = []  # the stages as they were before any scheduling
        self.levels: dict[str, tuple[LoopLevel, Span]] = {}  # "compute_at", "store_at", "hoist_at"
        self.wrappers: dict[Function | None, Function] = {}  # by consumer; None for all of them
        self.passes_image = False  # it only gives a Buffer or an ImageParam the form of a Func
        self.output_slots: tuple[BufferSlot, ...] = ()
        self.trace_tags: tuple[str, ...] = ()
        self.dump_file = ""  # of debug_to_file
        self.is_copy_stage = False
        self.requirements: tuple[Node, ...] = ()  # of the generator that made it
        self.generator_params: dict[str, str] = {}  # likewise
        self.directives: list[DirectiveCall] = []
        self.callers: Callers = {}
        # Kept for the layers above, which alone know their classes:
        self.pipeline: object = None  # of this Func alone
        self.compiled: dict[object, object] = {}  # pipelines with this first output

    def __repr__(self) -> str:
        return f"<Function {self.name}>"

    @property
    def label(self) -> str:
        return self.shown_as or assigned_name(self.created_at) or self.name

    @property
    def is_inline(self) -> bool:
        return "compute_at" not in self.levels or self.levels["compute_at"][0]._is_inlined

    def call(self, args: tuple[Node, ...], index: int = 0) -> Node:
        types = self.types or self.required_types
        assert types
        return nodes.make(Op.CALL, types[index], *args, payload=Callee(self, index))

    def pure_args(self) -> tuple[Node, ...]:
        return tuple(map(nodes.variable, self.args))

    def callees(self, as_written: bool = False) -> list[Function]:
        """The other Funcs that it calls itself, in order of first appearance."""
        stages = self.written if as_written else self.stages
        variants = (variant for stage in stages for variant in stage.variants())
        roots = (root.plain for variant in variants for root in variant.computed())
        calls = (called(each) for each in postorder(roots) if each.op is Op.CALL)
        return [callee for callee in dict.fromkeys(calls) if callee is not self]

    def add_stage(self, stage: StageState) -> None:
        self.stages.append(stage)
        self.written.append(stage.copy())
        self.touch()
        announce(self)

    def record(self, call: DirectiveCall) -> None:
        """Arguments at the end that say nothing, such as `TailStrategy.Auto`, are left out."""
        args = list(call.args)
        while args and any(args[-1] is default for default in _DEFAULTS):
            args.pop()
        self.touch()
        self.directives.append(call._replace(args=tuple(map(_kept, args)), order=self.revision))
        self.directive_spans[call.name] = call.span
        add_statement(self.callers, call.span)
        announce(self)

    def clear_schedule(self) -> None:
        """Back to the algorithm as written. `bound`, `bound_extent` and tracing stay."""
        self.stages = [stage.copy() for stage in self.written]
        self.storage = [StorageDim(name) for name in self.args]
        self.bounds: list[Bound] = [bound for bound in self.bounds if bound.modulus is None]
        self.levels, self.wrappers, self.is_copy_stage = {}, {}, False
        self.memory, self.is_async, self.ring_buffer, self.memoize = "Auto", False, None, False
        self.directives = [d for d in self.directives if d.name not in REPLACED]
        self.directive_spans = {each.name: each.span for each in self.directives}
        self.touch()


def _kept(argument: object) -> object:
    """In a form that the program cannot go on to change."""
    match argument:
        case list() | tuple():
            return tuple(map(_kept, argument))
        case Enum():
            return EnumArg(type(argument).__name__, argument.name)
        case Var() | RVar() | RDom() | VarOrRVar():
            return LoopArg(to_loop(argument).name(), to_loop(argument).is_rvar)
        case Operand() | Number() if not isinstance(argument, bool):
            return to_node(argument)
    return argument


def output_slots(function: Function) -> tuple[BufferSlot, ...]:
    """The buffers that a Func is realised into, one for each value."""
    if not function.output_slots:
        types = function.types or function.required_types or ()
        dimensions = len(function.args) if function.stages else function.required_dimensions or 0
        for index, type in enumerate(types):
            suffix = f".{index}" if len(types) > 1 else ""
            slot = BufferSlot(type, dimensions, function.name + suffix)
            slot.shown_as, slot.is_output = function.label + suffix, True
            slot.span = function.stages[0].span if function.stages else function.created_at
            for constraint in slot.constraints:
                constraint.span = slot.span
            function.output_slots += (slot,)
    return function.output_slots


def redirect_calls(root: Node, old: Function, new: Function, more: tuple[Node, ...] = ()) -> Node:
    """Calls of `old` become calls of `new`, with `more` arguments at the end."""

    def visit(current: Node, args: tuple[Node, ...]) -> Node:
        if current.op is Op.CALL and current.callee.func is old:
            return node(
                Op.CALL,
                current.type,
                args + more,
                Callee(new, current.callee.element),
                current.site,
            )
        return nodes.with_args(current, args)

    return rewrite(root, visit)
