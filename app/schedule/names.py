"""Identifiers that are safe in Python and in C++, and what a text calls a schedule's parts."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

from ..base.errors import LanescopeError
from ..engine.ir.expr import MATH_FUNCTIONS
from ..engine.ir.pipeline import OUTERMOST
from .directive import (
    BufferArg,
    ExprArg,
    FuncArg,
    FuncSignature,
    LoopArg,
    ParamArg,
    ShapeArg,
    parts_of,
)
from .syntax import Syntax

Named: TypeAlias = FuncArg | LoopArg | ParamArg | BufferArg | ExprArg

EXACT_SIZE = "is_exact"  # the variable of a condition that fixes a shape

_CPP_WORDS = """
    alignas alignof and_eq asm auto bitand bitor bool case catch char compl concept const constexpr
    const_cast decltype default delete do double enum errno explicit export extern false float
    friend goto inline int linux long mutable namespace new noexcept not_eq nullptr operator or_eq
    private protected public register requires short signed sizeof static static_assert static_cast
    std stderr stdin stdout struct switch template this throw true typedef typeid typename union
    unix unsigned using virtual void volatile xor xor_eq
"""
_SHARED_WORDS = "and break class continue else for if not or return try while"  # with Python
_OUR_WORDS = """
    abs absd cast clamp gather hl lerp likely max min mux np pipeline print print_when reinterpret
    require saturating_cast scatter select strict_float undef unsafe_promise_clamped
    div_round_to_zero erf fast_cos fast_exp fast_log fast_pow fast_sin halving_add halving_sub
    likely_if_innermost mod_round_to_zero mul_shift_right rounding_halving_add
    rounding_mul_shift_right rounding_shift_left rounding_shift_right saturating_add saturating_sub
    widen_right_add widen_right_mul widen_right_sub widening_add widening_mul widening_shift_left
    widening_shift_right widening_sub
"""
_RESERVED = {*keyword.kwlist, *_CPP_WORDS.split(), *_OUR_WORDS.split(), *MATH_FUNCTIONS}
_RESERVED |= {f"{kind}{bits}" for kind in "iuf" for bits in (8, 16, 32, 64)}


def is_cpp_word(name: str) -> bool:
    return name in _CPP_WORDS.split() or name in _SHARED_WORDS.split()


class NameTable:
    """Gives each thing an identifier of its own, as near to its name as can be."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._given: dict[Hashable, str] = {}
        self._taken = {*_RESERVED, *taken}

    def __contains__(self, thing: Hashable) -> bool:
        return thing in self._given

    def __getitem__(self, thing: Hashable) -> str:
        return self._given[thing]

    def fresh(self, wanted: str) -> str:
        plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        base = re.sub(r"[\W_]+", "_", plain).strip("_")
        # Halide's classes and the C library's macros start with a capital.
        base = base.lower() if base[:1].isalpha() else f"v{base}"
        name, count = base, 1
        while name in self._taken:
            count += 1
            name = f"{base}_{count}"
        self._taken.add(name)
        return name

    def give(self, thing: Hashable, wanted: str) -> str:
        if thing not in self._given:
            self._given[thing] = self.fresh(wanted)
        return self._given[thing]


class Naming:
    """What one text calls things. A loop that it has no name for gets a declaration.

    `known` gives source text, such as `self.output` for `FuncArg("output")`. No new identifier is
    one of `taken`.
    """

    def __init__(
        self, syntax: Syntax, known: Mapping[Named, str], taken: Iterable[str] = ()
    ) -> None:
        self.syntax, self.known = syntax, dict(known)
        self.declarations: list[str] = []  # to go before the printed lines
        self._names = NameTable([*taken, *known.values()])

    def func(self, key: str) -> str:
        return self._known(FuncArg(key), key)

    def made(self, key: str) -> str:
        """A variable for the Func that a directive returns."""
        self.known[FuncArg(key)] = self._names.fresh(key)
        return self.known[FuncArg(key)]

    def condition(self, test: ExprArg) -> str:
        """A variable for the condition of a `specialize`."""
        parts = list(parts_of([test]))
        operations = {part.operation for part in parts if isinstance(part, ExprArg)}
        operations -= {"and_", "mul"}
        tests = (p for p in parts if isinstance(p, ExprArg) and p.operation in operations)
        is_size = len(operations) == 1 and all(isinstance(p.operands[0], ShapeArg) for p in tests)
        hints = {"ge": "is_large", "eq": EXACT_SIZE} if is_size else {}
        self.known[test] = self._names.fresh(hints.get(min(operations, default=""), "condition"))
        return self.known[test]

    def argument(self, thing: ParamArg | BufferArg) -> str:
        return self._known(thing, thing.name)

    def loop(self, loop: LoopArg, func: str, stage: int) -> str:
        """`stage` is -1 where any of the Func's stages may have the loop."""
        if loop.name == OUTERMOST:
            return self.syntax.member("Var", "outermost()")
        if loop not in self.known:
            kind = "RVar" if loop.is_reduction else "Var"
            name = self._names.fresh(loop.name)
            line = self.syntax.construct(kind, name, self.syntax.string(loop.name))
            self.known[loop] = name
            self.declarations.append(line)
        return self.known[loop]

    def _known(self, thing: Named, label: str) -> str:
        if thing not in self.known:
            raise LanescopeError(
                f"{label} has no name where this directive would go",
                remedy="Assign it to a variable, or use a named schedule.",
            )
        return self.known[thing]


def own_variable(loop: LoopArg, signature: FuncSignature) -> tuple[int | None, int] | None:
    """The update whose RVar it is, or None for one of the Func's arguments; and its position."""
    lists = enumerate(signature.rvars) if loop.is_reduction else [(None, signature.args)]
    return next(((n, names.index(loop.name)) for n, names in lists if loop.name in names), None)


def variable_label(name: str, position: int) -> str:
    """`rx` for `r4$x`, and `y` for an unnamed Var that comes second."""
    if "$" in name:
        return "r" + name.rpartition("$")[2]
    return "xyzw"[position % 4] if re.fullmatch(r"[v_]\d+", name) else name
