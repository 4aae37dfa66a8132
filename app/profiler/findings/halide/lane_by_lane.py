"""An operation has no vector instruction, so Halide takes each vector apart for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ....engine.ir.expr import BIT_COUNTS, Expr, Op, postorder
from ....engine.ir.pipeline import LoopKind
from ...recording import Fix
from ..cpu.instructions import census
from ..cpu.run import Line
from ..drafts import FindingDraft
from ..nests import Nest, line_of, shown, trips
from .definitions import varying
from .run import HalideRun
from .unknowns import listed

RULE = "lane-by-lane"
TURN = -3

_FEWEST = 4  # scalar instructions in a line: fewer may serve a whole vector, or its address
_DATA = (Op.VAR, Op.CALL, Op.IMAGE)
_LIBM = re.compile(r"(a?(?:sin|cos|tan)h?|atan2|exp|log|pow|floor|ceil|trunc|round)f?")
_APPROXIMATED = ("sin", "cos", "exp", "log", "pow")


class ScalarOperation(NamedTuple):
    title: str  # what it is, in a message
    is_cause: Callable[[Expr], bool]
    advice: str


def _divides(e: Expr) -> bool:
    return e.op in (Op.DIV, Op.MOD) and not e.type.is_float


def _is_constant(root: Expr) -> bool:
    """Halide also knows the shape of a Buffer that a definition reads."""
    return not any(
        e.op in (*_DATA, Op.PARAM) or (e.op is Op.SHAPE and not e.shape.image.is_embedded)
        for e in postorder([root])
    )


def _converts_wide(e: Expr) -> bool:
    if e.op not in (Op.CAST, Op.SATURATE):
        return False
    whole, real = sorted((e.type, e.args[0].type), key=lambda type: type.is_float)
    return real.is_float and not whole.is_float and whole.highest >= 1 << 31


_DIVISION = ScalarOperation(
    "division",
    lambda e: _divides(e) and not _is_constant(e.args[1]),
    "Divide in floating point where that is exact enough, or multiply by a reciprocal. For a"
    " uint8 divisor, there are `fast_integer_divide` and `fast_integer_modulo`.",
)
_BY_WORK = {
    "division": _DIVISION,
    "high product": ScalarOperation(
        "64-bit division",
        lambda e: _divides(e) and e.type.bits == 64,
        "Divide in 32 bits where the values fit, or by a power of two.",
    ),
    "conversion": ScalarOperation(
        "conversion",
        _converts_wide,
        "Convert by way of int32 where the values fit. On x86, wider integers need AVX-512.",
    ),
    "bit count": ScalarOperation(
        "bit count",
        lambda e: e.op is Op.MATH and e.name in BIT_COUNTS,
        "Count in a narrower type where the values fit.",
    ),
}


def find(run: HalideRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests:
        if (lanes := nest.innermost(LoopKind.VECTORIZED)) is None:
            continue
        found: dict[ScalarOperation, list[Line]] = {}
        moving: dict[ScalarOperation, dict[int, float]] = {}  # its part of the moves of lanes
        for store in run.stores_of(nest):
            lines = run.lines_of([store])
            groups = _scalar_work(run, lines, min(_FEWEST, trips(lanes)))
            moves = [line for line in lines if line.decoded.is_lane_move and not line.buffer]
            for operation, group in groups.items():
                found.setdefault(operation, []).extend(group)
                part = len(group) / sum(map(len, groups.values()))
                moving.setdefault(operation, {}).update(run.claim_lines(moves, part))
        changing = list(varying(nest, lanes)) if found else []
        for operation, work in found.items():
            # With no cause in the algorithm it is index arithmetic, which other rules judge.
            if not (causes := [e for e in changing if operation.is_cause(e)]):
                continue
            sites = list({e.site.span: e.site for e in causes if e.site and e.site.span}.values())
            site = (sites or [nest.store.site])[0]._replace(approximate=len(sites) != 1)
            cost = run.claim_lines(work) | moving[operation]
            part = run.part_of_issuing([run.line_at[at] for at in cost])
            callee = run.callees.get(work[0].decoded.ip)
            scalar = (
                f"{len(work):,} calls of the C library's `{callee}`" if callee else census(work)
            )
            evidence = (
                f"In {nest.title}, {scalar} serve the {trips(lanes)} vector lanes of"
                f" {shown(lanes)}. With the moves between registers, that is {part:.0%} of its"
                " instructions' time."
            )
            if others := list(dict.fromkeys(map(line_of, sites[1:]))):
                evidence += f"\nThat includes the like expressions at {', '.join(others)}."
            subject, advice, fixes = f"this {operation.title}", operation.advice, list[Fix]()
            if operation is _DIVISION:
                subject, advice, fixes = _division(run, nest, causes)
            message = f"Halide does {subject} one vector lane at a time"
            yield FindingDraft(site, cost, message, evidence, advice, fixes, "compiler")


def _scalar_work(
    run: HalideRun, lines: Sequence[Line], fewest: int
) -> dict[ScalarOperation, list[Line]]:
    by_name: dict[str, list[Line]] = {}
    for line in lines:
        name = run.callees.get(line.decoded.ip) or line.decoded.scalar_work or ""
        by_name.setdefault(name, []).append(line)
    found: dict[ScalarOperation, list[Line]] = {}
    for name, group in by_name.items():
        if operation := _operation(name):
            found.setdefault(operation, []).extend(group)
    return {operation: group for operation, group in found.items() if len(group) >= fewest}


@cache
def _operation(name: str) -> ScalarOperation | None:
    """For a kind of instruction, or a function that is called."""
    if (called := _LIBM.fullmatch(name)) is None:
        return _BY_WORK.get(name)
    function, is_double = called[1], name == called[1]
    if is_double and function in ("exp", "log", "pow"):
        advice = f"Compute it in float32, where Halide's own `{function}` takes whole vectors."
    elif function in _APPROXIMATED:
        advice = f"Use `fast_{function}`, which takes whole vectors of float32 and is less exact."
    else:
        advice = "Use a polynomial, or compute a table once and look the value up."
    return ScalarOperation(
        f"`{function}`" + " of float64" * is_double,
        lambda e: e.op is Op.MATH and e.name == function and (e.type.bits == 64) == is_double,
        advice,
    )


def _division(run: HalideRun, nest: Nest, causes: list[Expr]) -> tuple[str, str, list[Fix]]:
    """What to call it, the advice, and the fixes."""
    word = "modulo" if causes[0].op is Op.MOD else "division"
    divisors = [e.args[1] for e in causes]
    uniform = [d for d in divisors if all(e.op not in _DATA for e in postorder([d]))]
    if not (values := run.unknowns.within(uniform)):
        return f"this {word} by a computed value", _DIVISION.advice, []
    return (
        f"the {word} by {listed(values)}",
        "Halide turns division by a constant into a vector multiplication, so specialize for the"
        f" divisors that are used most. {_DIVISION.advice}",
        [run.unknowns.specialized(nest, run.nests, values)],
    )
