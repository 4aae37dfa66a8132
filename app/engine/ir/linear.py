"""int32 indices as a constant plus coefficients times atoms, and what can be proved of them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from math import gcd
from operator import attrgetter

from ...base.source import Site
from .expr import Expr, Linear, Op, const, node
from .ranges import alignment, bounds, may_wrap
from .types import I32

Terms = dict[Expr, int]
_age = attrgetter("plain.serial")

_CASE_BUDGET = 96  # splits in one proof; beyond it the answer is merely looser
_CHOICES = (Op.MIN, Op.MAX, Op.SELECT)
_splits_left: ContextVar[int | None] = ContextVar("splits_left", default=None)


class TooTangled(Exception):
    """The proofs within `at_most` have used up its splits."""


@contextmanager
def at_most(splits: int) -> Iterator[None]:
    """For work that may be given up."""
    before = _splits_left.set(splits)
    try:
        yield
    finally:
        _splits_left.reset(before)


def terms_of(e: Expr) -> tuple[int, Terms]:
    terms: Terms = {}
    return accumulate(terms, e, 1), terms


def accumulate(terms: Terms, e: Expr, scale: int) -> int:
    """Adds the atoms of `scale * e` to `terms`, and returns its constant."""
    if e.op is Op.CONST:
        return e.integer * scale
    if e.op is not Op.LINEAR:
        terms[e] = terms.get(e, 0) + scale
        return 0
    constant, factors = e.linear
    for n, atom in enumerate(e.args):
        terms[atom] = terms.get(atom, 0) + factors[n] * scale
    return constant * scale


def from_terms(constant: int, terms: Terms, site: Site | None = None) -> Expr:
    atoms = [atom for atom, factor in terms.items() if factor]
    if not atoms:
        return const(I32, constant)
    if len(atoms) > 1:
        atoms.sort(key=_age)
    elif constant == 0 and terms[atoms[0]] == 1:
        return atoms[0]
    factors = tuple([terms[atom] for atom in atoms])
    return node(Op.LINEAR, I32, tuple(atoms), Linear(constant, factors), site)


def combine(*parts: tuple[Expr, int], constant: int = 0, site: Site | None = None) -> Expr:
    """The sum of each expression times its factor."""
    terms: Terms = {}
    for e, scale in parts:
        constant += accumulate(terms, e, scale)
    return from_terms(constant, terms, site)


def highest(e: Expr) -> int:
    """A constant upper bound that sees through correlated min, max, select and division."""
    if e.op is Op.CONST:
        return e.integer
    constant, terms = terms_of(e.plain)
    return constant + _highest_of(frozenset(terms.items()))


def lowest(e: Expr) -> int:
    terms: Terms = {}
    constant = accumulate(terms, e.plain, -1)
    return -constant - _highest_of(frozenset(terms.items()))


def greatest_difference(a: Expr, b: Expr) -> int:
    """An upper bound of a - b, as integers that do not wrap."""
    apart = bounds(a)[1] - bounds(b)[0]
    if a.type is not I32 or may_wrap(a) or may_wrap(b):
        return apart
    if a.free.isdisjoint(b.free) and not (_is_a_width(a) or _is_a_width(b)):
        return apart
    terms: Terms = {}
    constant = accumulate(terms, a.plain, 1) + accumulate(terms, b.plain, -1)
    live = frozenset([term for term in terms.items() if term[1]])
    return min(apart, constant + _highest_of(live)) if live else constant


def _is_a_width(e: Expr) -> bool:
    """Such as max(a, b) - min(a, b), whose terms say little by themselves."""
    return e.op is Op.LINEAR and sum(atom.op in _CHOICES for atom in e.args) > 1


@lru_cache(maxsize=4096)
def _highest_of(terms: frozenset[tuple[Expr, int]]) -> int:
    budget = [_CASE_BUDGET]
    found = _search(dict(sorted(terms, key=lambda term: term[0].serial)), budget)
    if (left := _splits_left.get()) is not None:
        if left < 0:
            raise TooTangled
        _splits_left.set(left - _CASE_BUDGET + budget[0])
    return found


def _search(terms: Terms, budget: list[int]) -> int:
    terms = {atom: factor for atom, factor in terms.items() if factor}
    separately = sum(factor * bounds(atom)[factor > 0] for atom, factor in terms.items())
    atom = _atom_to_open(terms) if len(terms) > 1 and budget[0] > 0 else None
    if atom is None:
        return separately
    budget[0] -= 1
    factor = terms.pop(atom)
    if atom.op is Op.DIV:
        # k * (a / k) is a, less a remainder.
        a, k = atom.args[0], atom.args[1].integer
        modulus, remainder = alignment(a)
        step = gcd(modulus, k)
        lost = remainder % step + (0 if factor > 0 else k - step)
        scaled = {other: each * k for other, each in terms.items()}
        constant = accumulate(scaled, a, factor) - factor * lost
        return min(separately, (constant + _search(scaled, budget)) // k)
    cases = []
    for arm in atom.args[-2:]:
        case = dict(terms)
        cases.append(accumulate(case, arm, factor) + _search(case, budget))
    return min(separately, max(cases) if _needs_every_case(atom, factor) else min(cases))


def _needs_every_case(atom: Expr, factor: int) -> bool:
    return atom.op is Op.SELECT or (atom.op is Op.MAX) == (factor > 0)


def _atom_to_open(terms: Terms) -> Expr | None:
    """Splits that need every case go first, so that each case can then pick its best arm."""
    best, best_rank = None, (-1, -1)
    for atom, factor in terms.items():
        if atom.op is Op.DIV:
            if atom.args[1].op is not Op.CONST or atom.args[1].integer <= 0:
                continue
            rank = 2 if _holds_choice(atom) else 0
        elif atom.op in _CHOICES:
            rank = 3 if _needs_every_case(atom, factor) else 1 + _holds_choice(atom)
        else:
            continue
        correlated = any(other is not atom and other.free & atom.free for other in terms)
        if correlated and (rank, atom.serial) > best_rank and not any(map(may_wrap, atom.args)):
            best, best_rank = atom, (rank, atom.serial)
    return best


def _holds_choice(atom: Expr) -> bool:
    for arg in atom.args:
        for inner in arg.args if arg.op is Op.LINEAR else (arg,):
            if inner.op in _CHOICES or (inner.op is Op.DIV and _holds_choice(inner)):
                return True
    return False
