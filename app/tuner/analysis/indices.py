"""Reads a coordinate as a linear form, looking through clamps and roundings."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...engine.ir.expr import Expr, Op, postorder

_TRANSPARENT = (Op.CAST, Op.SATURATE, Op.LIKELY, Op.INTRINSIC, Op.PROMISE, Op.STRICT)
_ROUNDINGS = ("floor", "ceil", "round", "trunc")


class LinearForm(NamedTuple):
    terms: dict[str, float]
    low: float = 0
    high: float = 0
    is_opaque: bool = False
    limits: frozenset[Op] = frozenset()  # MIN and MAX, where constants bound it on that side

    @property
    def is_constant(self) -> bool:
        return not self.terms and not self.is_opaque and self.low == self.high

    @property
    def is_confined(self) -> bool:
        """It stays in a fixed range, whatever its variables are."""
        return len(self.limits) == 2 or not self.terms


class LinearForms:
    def __init__(self, value_of: Callable[[Expr], float]) -> None:
        """`value_of` gives the value of a Param or of a buffer's shape."""
        self._value_of = value_of
        self._known: dict[Expr, LinearForm] = {}

    def __getitem__(self, root: Expr) -> LinearForm:
        for each in postorder([root.plain], self._known):
            self._known[each] = self._form(each, [self._known[arg] for arg in each.args])
        return self._known[root.plain]

    def _form(self, e: Expr, args: list[LinearForm]) -> LinearForm:
        if e.op in (Op.CONST, Op.PARAM, Op.SHAPE):
            value = e.value if e.op is Op.CONST else self._value_of(e)
            return LinearForm({}, value, value)
        if e.op is Op.VAR:
            return LinearForm({str(e.name): 1})
        if e.op in _TRANSPARENT or (e.op is Op.MATH and e.name in _ROUNDINGS):
            return args[0]
        if e.op in (Op.ADD, Op.SUB):
            return _sum(args[0], _scaled(args[1], 1 if e.op is Op.ADD else -1))
        if e.op in (Op.MUL, Op.MIN, Op.MAX) and args[0].is_constant:
            args = args[::-1]
        if len(args) == 2 and args[1].is_constant and (form := _by_constant(e, *args)):
            return form
        if e.op is Op.SELECT:
            for arm, form in zip(e.args[1:], args[1:], strict=True):
                if any(part.op is Op.LIKELY for part in postorder([arm])):
                    return form._replace(limits=frozenset((Op.MIN, Op.MAX)))
        return LinearForm({name: 1 for arg in args for name in arg.terms}, is_opaque=True)


def _by_constant(e: Expr, form: LinearForm, constant: LinearForm) -> LinearForm | None:
    value = constant.low
    if e.op in (Op.MIN, Op.MAX):
        if form.is_constant:
            return form if (form.low < value) == (e.op is Op.MIN) else constant
        return form._replace(limits=form.limits | {e.op})
    if e.op is Op.MUL:
        return _scaled(form, value)
    if e.op is Op.DIV and value:
        return _scaled(form, 1 / value)
    if e.op in (Op.SHL, Op.SHR) and abs(value) < 32:
        return _scaled(form, 2 ** (value if e.op is Op.SHL else -value))
    if e.op is Op.MOD and not form.is_opaque and 0 < value <= 16:
        return LinearForm({}, 0, value - 1)
    return None


def _scaled(form: LinearForm, factor: float) -> LinearForm:
    low, high = sorted((form.low * factor, form.high * factor))
    return LinearForm(
        {name: c * factor for name, c in form.terms.items()}, low, high, form.is_opaque
    )


def _sum(a: LinearForm, b: LinearForm) -> LinearForm:
    terms = {name: a.terms.get(name, 0) + b.terms.get(name, 0) for name in a.terms | b.terms}
    is_opaque = a.is_opaque or b.is_opaque
    terms = {name: 1 if is_opaque else c for name, c in terms.items() if c or is_opaque}
    return LinearForm(terms, a.low + b.low, a.high + b.high, is_opaque)
