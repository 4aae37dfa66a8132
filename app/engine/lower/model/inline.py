"""Binds shapes, inlines the Funcs that have no storage, and finds what each stage reads."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....base.errors import HalideError
from ...ir import build
from ...ir.build import Args, index, load, operands, substitute
from ...ir.expr import Expr, Op, node, postorder
from ...ir.intervals import EVERYTHING, Interval, IntervalScope
from ...ir.linear import combine
from ...ir.pipeline import Definition, FuncDef, Image, Level, PipelineDef
from ...ir.stmt import Shift, Storage, Variable, Write
from ...ir.types import I32
from .arguments import BoundArguments, NeedsValues
from .funcs import Buffer, Coordinates, StoredFunc, StoredStage
from .oversized import INLINE_BUDGET, TooLarge, is_inlined
from .translate import Translator
from .undefined import split_undefined
from .value_ranges import ValueRanges

Evaluations = dict[str, set[Coordinates]]


@dataclass
class _Body:
    """An inlined Func, in terms of the shared symbols."""

    values: tuple[Expr, ...]
    inlined: Evaluations


@dataclass
class _Progress:
    """What translating one definition has gathered."""

    source: FuncDef
    symbols: dict[str, Variable]
    inlined: Evaluations = field(default_factory=dict)
    copies: dict[Coordinates, dict[Expr, Expr]] = field(default_factory=dict)
    work: int = 0


class Inliner:
    def __init__(
        self,
        pipeline: PipelineDef,
        arguments: BoundArguments,
        at_root: frozenset[FuncDef] = frozenset(),
    ) -> None:
        """`at_root` are stored there, although their schedule says to inline them."""
        self.pipeline, self.arguments, self.at_root = pipeline, arguments, at_root
        self.buffers: dict[Image, Storage] = {
            image: arguments.storage(image, None) for image in pipeline.inputs
        }
        self.funcs: dict[FuncDef, StoredFunc] = {}
        self._owners: dict[Storage, Buffer] = {each: each for each in self.buffers.values()}
        self._bodies: dict[FuncDef, _Body] = {}
        self._ranges = ValueRanges()
        self._has_undef = False
        # Dimension d has the same symbol in every Func, so a pointwise call needs no copy.
        rank = max(len(func.args) for func in pipeline.funcs)
        self._pure = [_symbol(f"_{d}") for d in range(rank)]
        for source in pipeline.funcs:
            if is_inlined(source) and source not in self.at_root:
                self._inline(source)
            else:
                self._keep(source)

    def _inline(self, source: FuncDef) -> None:
        progress = _Progress(source, dict(zip(source.args, self._pure, strict=False)))
        translator = self._translator(progress)
        values = tuple(map(translator.translate, source.stages[0].values))
        self._bodies[source] = _Body(values, progress.inlined)

    def _keep(self, source: FuncDef) -> None:
        if source.outputs:
            storages = [self.arguments.storage(image, source.name) for image in source.outputs]
            self.buffers.update(zip(source.outputs, storages, strict=True))
        else:
            storages = [
                Storage(source.name + f".{n}" * (len(source.types) > 1), type, source.name)
                for n, type in enumerate(source.types)
            ]
        level = Level() if source in self.at_root else source.compute_at
        func = self.funcs[source] = StoredFunc(source, tuple(storages), level)
        self._owners.update(dict.fromkeys(storages, func))
        for number, definition in enumerate(source.stages):
            func.stages.append(self._stage(func, number, self._specialized(definition)))
        if len(func.stages) == 1 and not self._has_undef:
            self._ranges.define(func.stages[0].writes)

    def _specialized(self, definition: Definition) -> Definition:
        for case in definition.specializations:
            if self.arguments.holds(case.condition, case.span):
                if case.definition is None:
                    raise HalideError(f"no specialization applies: {case.message}", case.span)
                return self._specialized(case.definition)
        return definition

    def _stage(self, func: StoredFunc, number: int, definition: Definition) -> StoredStage:
        source = func.source
        pure = {
            d: self._pure[d]
            for d, arg in enumerate(definition.args)
            if arg.op is Op.VAR and arg.name == source.args[d]
        }
        progress = _Progress(source, {source.args[d]: symbol for d, symbol in pure.items()})
        domain = {}
        for rvar in definition.rvars:
            count = self.arguments.number(rvar.extent, rvar.span)
            first = self.arguments.position(rvar.min, rvar.span)
            symbol = progress.symbols[rvar.name] = _symbol(rvar.name)
            domain[symbol] = Interval(first, build.add(first, max(count, 0) - 1))
        translate = self._translator(progress).translate
        predicate = translate(definition.predicate) if definition.predicate else build.TRUE
        writes = []
        for args, values in ((definition.args, definition.values), *definition.scattered):
            at = self._coordinates(tuple(map(translate, args)), func)
            writes += [
                Write(*w)
                for w in zip(func.storages, [at] * len(values), map(translate, values), strict=True)
            ]
        if self._has_undef:
            predicate, writes = _without_undef(predicate, writes)
        conditions = [c for c in operands(Op.AND, predicate) if c is not build.TRUE]
        stage = StoredStage(
            func, number, definition, progress.symbols, pure, domain, writes, conditions, {},
            progress.inlined,
        )  # fmt: skip
        roots = [*conditions, *(e for write in writes for e in (*write.index, write.value))]
        for e in postorder(roots, enter=lambda e: e.reads):
            if e.op is Op.LOAD:
                self._coordinates_are_settled(e.args, self._owners[e.storage])
                stage.reads.setdefault(self._owners[e.storage], []).append(e)
        return stage

    def _translator(self, progress: _Progress) -> Translator:
        def resolve(e: Expr, args: Args) -> Expr:
            if e.op is Op.VAR:
                return index(progress.symbols[e.name])
            if e.op is Op.IMAGE:
                storage = self.buffers[e.image]
            elif e.op is not Op.CALL:
                return self.arguments.leaf(e)
            elif e.callee.func in self._bodies:
                return self._expand(e, self._coordinates(args), progress, translator)
            else:
                storage = self.funcs[e.callee.func].storages[e.callee.element]
            return load(storage, self._coordinates(args), translator.site(e))

        translator = Translator(resolve, progress.source.name, self.pipeline.strict_float)
        self._has_undef = self._has_undef or any(
            e.op is Op.UNDEF
            for stage in progress.source.stages
            for e in postorder((*stage.args, *stage.values))
        )
        return translator

    def _coordinates(self, args: Args, written: StoredFunc | None = None) -> Coordinates:
        at = tuple(map(self.arguments.shifted, args))
        at = tuple([_as_index(self._ranges.protect(a)) if a.reads else _tidy(a) for a in at])
        if written:
            self._coordinates_are_settled(at, written)
        return at

    def _coordinates_are_settled(self, at: Coordinates, buffer: Buffer) -> None:
        """A Func's bounds may depend on no Params but Shifts. An input's may, inside it."""
        if isinstance(buffer, StoredFunc):
            for coordinate in at:
                params = [
                    e.param
                    for e in postorder(
                        (coordinate,), enter=lambda e: e.free and e.op is not Op.LOAD
                    )
                    if e.op is Op.PARAM and not isinstance(e.param, Shift)
                ]
                if params:
                    raise NeedsValues(params)

    def _expand(
        self, call: Expr, at: Coordinates, progress: _Progress, translator: Translator
    ) -> Expr:
        callee, body = call.callee.func, self._bodies[call.callee.func]
        moved = {s: e for s, e in zip(self._pure, at, strict=False) if e is not index(s)}
        done = progress.copies.setdefault(at, {})
        before = len(done)
        value = substitute(body.values[call.callee.element], moved, done)
        if at not in progress.inlined.setdefault(callee.name, set()):
            progress.inlined[callee.name].add(at)
            for name, points in body.inlined.items():
                shifted = (
                    {tuple([substitute(c, moved, done) for c in p]) for p in points}
                    if moved
                    else points
                )
                progress.inlined.setdefault(name, set()).update(shifted)
        progress.work += len(done) - before
        if progress.work > INLINE_BUDGET:
            raise TooLarge(
                f"inlining makes the definition of `{progress.source.name}` larger than"
                f" {INLINE_BUDGET:,} operations",
                call.site.span if call.site else progress.source.span,
                f"Store a Func that it calls: `{callee.name}.compute_root()`.",
            )
        if value.op is Op.LOAD and value.site and value.site.span == callee.span:
            # A boundary condition has no text of its own: the caller's index is the better place.
            return node(Op.LOAD, value.type, value.args, value.storage, translator.site(call))
        return value


def _symbol(name: str) -> Variable:
    return Variable(name, I32.lowest, I32.highest)


def _tidy(e: Expr) -> Expr:
    """Cancels terms now: once a split replaces x, `x - x / 3 * 3` no longer looks like `x % 3`."""
    e = e.plain
    if e.op is not Op.LINEAR or len(e.args) < 2:
        return e
    return IntervalScope(dict.fromkeys(e.free, EVERYTHING)).cancelled(e) or e


def _as_index(e: Expr) -> Expr:
    """Sums over loaded values become LINEAR too, so that `f[x + offsets[y]]` is a dense load."""
    if not e.reads:
        return e.plain
    if e.op is Op.ADD or e.op is Op.SUB:
        return combine(
            (_as_index(e.args[0]), 1), (_as_index(e.args[1]), 1 if e.op is Op.ADD else -1)
        )
    if e.op is Op.MUL and e.args[1].op is Op.CONST:
        return combine((_as_index(e.args[0]), e.args[1].integer))
    return e


def _without_undef(predicate: Expr, writes: list[Write]) -> tuple[Expr, list[Write]]:
    kept: list[tuple[Expr, Write]] = []
    for storage, at, value in writes:
        coordinates = [split_undefined(coordinate) for coordinate in at]
        predicate = build.all_of([predicate, *(defined for defined, _ in coordinates)])
        defined, value = split_undefined(value)
        if defined is not build.FALSE:
            kept.append((defined, Write(storage, tuple(c for _, c in coordinates), value)))
    if len({defined.plain for defined, _ in kept}) == 1:
        return build.and_(predicate, kept[0][0]), [write for _, write in kept]
    return predicate, [
        write._replace(value=build.select(defined, write.value, load(write.storage, write.index)))
        for defined, write in kept
    ]
