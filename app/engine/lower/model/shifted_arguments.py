"""Arguments that leave positions open: buffers' mins, and Params that only shift an index."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ....base.source import Span
from ...ir.build import TRUE, Args, add, eq, le, minimum, not_, rebuild, sub
from ...ir.expr import Expr, Op, const, node, postorder, rewrite
from ...ir.intervals import Interval, IntervalScope
from ...ir.linear import highest
from ...ir.pipeline import Image, Parameter, PipelineDef, Scalar, Shape
from ...ir.shifts import all_hold, evaluate, value_of
from ...ir.stmt import BufferMin, Shift, has_known_ranges, params_in, usual_values, variables_in
from ...ir.types import F32, F64, I32
from .arguments import BoundArguments, NeedsValues
from .translate import Translator

# How far a Shift may go from its first value. The less, the larger the factors that cannot wrap.
_FAR, _NEAR = 1 << 22, 1 << 12
_FARTHEST = 1 << 30
_ROUNDING = 2  # by how much the width of a region under a float index may vary
_SCALING = (Op.MUL, Op.DIV, Op.MOD, Op.SHL, Op.SHR)
Source = BufferMin | Expr


class ShiftedArguments(BoundArguments):
    """Lowering starts with all that may move, and `settle` takes back what it cannot follow."""

    def __init__(
        self,
        pipeline: PipelineDef,
        shapes: Sequence[Shape],
        values: Sequence[Scalar],
        movable: Collection[BufferMin],
        changed: Collection[Parameter],
    ) -> None:
        """`changed` are the Params that had another value in an earlier call."""
        given = BoundArguments.of_call(pipeline, shapes, values)
        super().__init__(given.shapes, given.values)
        self._pipeline, self._call_shapes = pipeline, shapes
        self._movable, self._changed = movable, changed
        self._reach = max([_FAR, *(dim.extent for shape in shapes for dim in shape)])
        self._shifting: set[Parameter] = set()
        self._ranges: dict[Source, tuple[float, float]] = {}
        self._shifts: dict[Source, Shift] = {}
        self._conditions: dict[Expr, None] = {}

    @property
    def shifts(self) -> list[Shift]:
        return list(self._shifts.values())

    @property
    def conditions(self) -> list[Expr]:
        return list(self._conditions)

    def first(self, image: Image, dimension: int) -> Expr:
        source = BufferMin(self._pipeline.images.index(image), dimension)
        if source not in self._movable:
            return super().first(image, dimension)
        own = self._shift(source, f"{image.name}.min.{dimension}")
        # Outputs that start together are taken to move together, so that their regions join.
        for other in self._pipeline.images[len(self._pipeline.inputs) : source.buffer]:
            dims = self.shapes[other][dimension : dimension + 1]
            if dims and dims[0].min == self.shapes[image][dimension].min:
                shared = self.first(other, dimension)
                if shared.free and own.free:
                    self.require_or_fix([eq(own, shared)])
                    return shared
        return self._aligned(own, image, dimension)

    def _aligned(self, first: Expr, image: Image, dimension: int) -> Expr:
        """`set_min(min // 2 * 2)` says that it is even, which settles a select on `x % 2`."""
        for rule in image.constraints:
            named = {e.payload for e in postorder((rule.value,)) if e.op in (Op.PARAM, Op.SHAPE)}
            if named == {(image, rule.field, rule.dimension)} == {(image, "min", dimension)}:
                aligned = Translator(lambda *_: first).translate(rule.value).plain
                if aligned.free:
                    self.require_or_fix([eq(first, aligned)])
                    return aligned
        return first

    def position(self, e: Expr, span: Span | None) -> Expr:
        self._shifting.update(params_in(e))
        return self.shifted(self.translate(e))

    def holds(self, condition: Expr, span: Span | None) -> bool:
        """A branch on a position serves all the positions that take it."""
        self.bake(params_in(condition))
        test = self.translate(condition).plain
        is_true = all_hold([test], self._first_values())
        self.require_or_fix([test if is_true else not_(test)])
        return is_true

    def shifted(self, coordinate: Expr) -> Expr:
        done: dict[Expr, Expr] = {}

        def enter(e: Expr) -> bool:
            if self._is_offset(e) and e.type in (I32, F32, F64):
                done[e] = self._shift(e.plain, str(e))
            return e.op is not Op.LOAD and bool(e.free) and not self._is_offset(e)

        def visit(e: Expr, args: Args) -> Expr:
            if e.op not in (Op.LINEAR, Op.ADD, Op.SUB):
                # A factor, or the limit of a clamp, gives better code as a constant.
                used = {p for arg in e.args if self._is_offset(arg) for p in params_in(arg)}
                if fixed := used if e.op in _SCALING else used.difference(self._changed):
                    self.bake(fixed)
                    raise NeedsValues(())
            return rebuild(e, args)

        return rewrite(coordinate, visit, done, enter) if self._shifting else coordinate

    def limited(self, interval: Interval) -> Interval:
        """No proof sees that `i32((x + 63) * 0.3) - i32(x * 0.3)` is small, so calls check it."""
        low, high = interval
        if low is None or high is None or not usual_values(width := sub(high, low)):
            return interval
        if not any(e.type.is_float for e in postorder((width,))):
            return interval
        loops = {v: Interval(const(I32, v.low), const(I32, v.high)) for v in variables_in(width)}
        widest = IntervalScope(loops).interval(width).high
        now = evaluate([widest], self._first_values()) if widest else None
        if widest is None or now is None:
            return interval
        most = now[0].integer + _ROUNDING
        if highest(width) <= 2 * most or not self.require([le(widest, most)]):
            return interval
        return Interval(low, minimum(high, add(low, most + 1)))  # a device may round otherwise

    def require(self, conditions: Iterable[Expr]) -> bool:
        open_ones = [each.plain for each in conditions if each is not TRUE]
        if not all(map(has_known_ranges, open_ones)):
            return False
        if not all_hold(open_ones, self._first_values()):
            return False
        self._conditions.update(dict.fromkeys(open_ones))
        return True

    def check_constraints(self) -> None:
        """For a call that is known to meet them."""
        for image in self.shapes:
            for rule in image.constraints:
                self.bake(params_in(rule.value))
                actual = self.field(image, rule.field, rule.dimension)
                expected = self.translate(rule.value)
                if bool(actual.free) != bool(expected.free):
                    raise NeedsValues(actual.free | expected.free)
                self.require_or_fix([eq(actual, expected)])

    def settle(self, params: Iterable[Parameter]) -> None:
        """A Param first becomes a Shift. A Shift first gets a shorter range. Then it is fixed."""
        params = set(params)
        shifts = {param for param in params if isinstance(param, Shift)}
        if others := params - shifts:
            self.bake(() if others - self._shifting else others)
            self._shifting |= others
        else:
            for shift in shifts:
                reach = _NEAR if shift.most - shift.least > 2 * _NEAR else 0
                self._narrow(shift, shift.usual - reach, shift.usual + reach)
        self._shifts, self._conditions = {}, {}

    def bake_the_rest(self) -> bool:
        return False  # the constant form is the last resort

    def tighten(self) -> bool:
        """Cuts each range to where the buffers hold what is accessed. False if none changed."""
        has_changed = False
        for shift in self.shifts:
            own = (c for c in self._conditions if c.free == {shift} and shift.type is I32)
            limits = [c for c in own if c.op is Op.LE]
            least, most = (_last_valid(shift, end, limits) for end in (shift.least, shift.most))
            self._narrow(shift, least, most)
            # Its Params may have been baked after it was made.
            is_stale = isinstance(shift.source, Expr) and shift.source.free & self.baked.keys()
            has_changed |= (least, most) != (shift.least, shift.most) or bool(is_stale)
        if has_changed:
            self.settle(())
        return has_changed

    def _narrow(self, shift: Shift, least: float, most: float) -> None:
        least, most = self._ranges[shift.source] = max(least, shift.least), min(most, shift.most)
        if least == most and isinstance(shift.source, Expr):
            self.bake(params_in(shift.source))

    def _is_offset(self, e: Expr) -> bool:
        return bool(e.free) and not e.reads and e.free <= self._shifting

    def _first_values(self) -> dict[Parameter, Scalar]:
        return {**self.values, **{shift: shift.usual for shift in self._shifts.values()}}

    def _shift(self, source: Source, name: str) -> Expr:
        type = source.type if isinstance(source, Expr) else I32
        if source not in self._shifts:
            usual = value_of(source, self._call_shapes, self.values)
            if usual is None or not abs(usual) <= _FARTHEST:  # or a NaN
                if isinstance(source, Expr):
                    self.bake(params_in(source))
                    raise NeedsValues(())
                return const(I32, self._call_shapes[source.buffer][source.dimension].min)
            reach = min(self._reach, _FARTHEST // 2)
            least, most = self._ranges.get(source, (usual - reach, usual + reach))
            if least == most:
                return const(type, usual)
            self._shifts[source] = Shift(
                name, type, source=source, least=least, most=most, usual=usual
            )
        return node(Op.PARAM, type, (), self._shifts[source])


def _last_valid(shift: Shift, end: float, limits: Sequence[Expr]) -> float:
    """By bisection, from its usual value towards `end`."""
    if all_hold(limits, {shift: end}):
        return end
    valid = shift.usual
    while abs(end - valid) > 1:
        middle = (valid + end) // 2
        valid, end = (middle, end) if all_hold(limits, {shift: middle}) else (valid, middle)
    return valid
