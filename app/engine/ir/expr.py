"""Expression nodes, and what each operation means.

Nodes are interned. A node's site is part of its identity, so passes carry locations without
trying; `plain` is its twin with no sites anywhere, and `a.plain is b.plain` means "same value".
"""

from __future__ import annotations

import math
import struct
import weakref
from _weakref import _remove_dead_weakref  # type: ignore[attr-defined]
from collections.abc import Callable, Container, Iterable, Iterator
from enum import IntEnum, auto
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Never, TypeAlias

from ...base.source import Site, Span
from .types import F32, Type

if TYPE_CHECKING:
    from .pipeline import FuncDef, Image, Parameter
    from .ranges import Facts
    from .stmt import Storage, Variable


class Op(IntEnum):
    """Operands have the node's own type unless a comment says otherwise.

    `Expr` says which payload each operation has.
    """

    CONST = auto()  # make one with `const`
    PARAM = auto()

    # Only in definitions: the first pass replaces these.
    VAR = auto()  # a Var or an RVar; int32
    CALL = auto()  # args: int32 coordinates
    IMAGE = auto()  # args: int32 coordinates
    SHAPE = auto()  # int32
    GT = auto()
    GE = auto()
    LERP = auto()  # (zero, one, weight): the weight is a float in [0, 1] or a full-range uint
    MUX = auto()  # (int32 index, *choices): out of range gives the last
    STRICT = auto()  # float arithmetic below is neither fused nor reassociated
    LIKELY = auto()  # a hint that changes no value
    INTRINSIC = auto()  # (value, *operands): value, which is Halide's function `name` of the rest
    UNDEF = auto()  # a store of this value is skipped
    RANDOM = auto()  # a placeholder, which the language replaces by a hash

    CAST = auto()  # ints wrap, so a bool keeps the lowest bit; float to int truncates
    SATURATE = auto()  # a cast that clamps to the new type's range; NaN gives 0
    REINTERPRET = auto()  # same bits, other type
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()  # ints: Euclidean, x / 0 is 0
    MOD = auto()  # ints: never negative, x % 0 is 0; floats: a - b * floor(a / b)
    MIN = auto()  # of floats: the second operand if either is NaN
    MAX = auto()
    EQ = auto()  # comparisons give bool; their operands share a type
    NE = auto()
    LT = auto()
    LE = auto()
    AND = auto()  # bitwise, and so logical on bool; both operands are evaluated
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHL = auto()  # the count has the same width, and a negative one reverses the shift
    SHR = auto()
    SELECT = auto()  # (bool, if true, if false): both arms are evaluated
    ABS = auto()  # of an int: unsigned result
    ABSD = auto()  # |a - b|; of ints: unsigned result
    MATH = auto()  # one of MATH_FUNCTIONS
    PROMISE = auto()  # (value, low, high): bounds inference may assume low <= value <= high
    # (bool, result, *values) gives result.
    PRINT = auto()  # prints the message when the bool holds
    REQUIRE = auto()  # fails the run with the message unless the bool holds

    # Only in lowered code.
    INDEX = auto()  # a loop's counter; int32
    LINEAR = auto()  # a constant plus each arg times its factor; int32
    LOAD = auto()  # args: coordinates, or one element index once flattened
    RAMP = auto()  # (scalar base,)
    BROADCAST = auto()  # (scalar,)
    SHUFFLE = auto()  # takes vector lanes from the args laid end to end
    SLIDE = auto()  # (vector, scalar int32 shift): lane i is vector[clamp(i + shift)]
    FIXED = auto()  # an operation on vectors: see `llvm/fixed_point.py`
    REDUCE = auto()  # (vector,): folds its lanes into a scalar


# Python 3.11 reaches each member through a descriptor, and passes name them at every node.
for _member in Op:
    type.__setattr__(Op, _member.name, _member)

FLOAT_FUNCTIONS = frozenset(
    {"sqrt", "exp", "log", "pow", "floor", "ceil", "round", "trunc", "atan2"}
    | {"sin", "cos", "tan", "asin", "acos", "atan"}
    | {"sinh", "cosh", "tanh", "asinh", "acosh", "atanh"}
    | {"fast_inverse", "fast_inverse_sqrt"}
)
FLOAT_TESTS = frozenset({"is_nan", "is_inf", "is_finite"})
BIT_COUNTS = frozenset({"popcount", "count_leading_zeros", "count_trailing_zeros"})
MATH_FUNCTIONS = FLOAT_FUNCTIONS | FLOAT_TESTS | BIT_COUNTS

_NOTHING: frozenset[Never] = frozenset()


class Callee(NamedTuple):
    func: FuncDef
    element: int  # of its Tuple


class ShapeField(NamedTuple):
    image: Image
    field: Literal["min", "extent", "stride"]
    dimension: int


class Linear(NamedTuple):
    constant: int
    factors: tuple[int, ...]  # one for each arg


class Format(NamedTuple):
    parts: tuple[str | None, ...]  # None where a value goes
    span: Span | None = None  # set by lowering, since a plain node has no site


Symbol: TypeAlias = "Variable | Parameter"
Payload: TypeAlias = """(
    int | bytes | str | Symbol | Image | Storage | Callee | ShapeField | Linear | Format
    | tuple[int, ...] | None
)"""


class Expr:
    """Make one with `node` or `const`; passes use the simplifying constructors in `build`."""

    __slots__ = (
        "__weakref__", "args", "facts", "free", "op", "payload", "plain", "reads", "serial",
        "site", "type",
    )  # fmt: skip

    op: Op
    type: Type
    args: tuple[Expr, ...]
    payload: Payload  # for copying a node; to read it, use its name below
    site: Site | None
    plain: Expr
    free: frozenset[Symbol]  # those below
    reads: frozenset[Storage]  # those loaded below
    facts: Facts  # cached by `ranges`, which alone reads it; None until then
    serial: int  # order of creation

    # The payload, by operation. Each name is valid only for the operations beside it.
    integer: int  # CONST of a type that is not a float, whose payload is a double's bytes
    text: str  # CONST, in the language's messages
    param: Parameter  # PARAM
    var: Variable  # INDEX
    symbol: Symbol  # PARAM, INDEX
    name: str  # VAR, MATH, INTRINSIC, FIXED
    callee: Callee  # CALL
    image: Image  # IMAGE
    shape: ShapeField  # SHAPE
    strict: bool | None  # ADD, SUB, MUL, DIV: True where floats are neither fused nor reordered
    message: Format  # PRINT, REQUIRE
    linear: Linear  # LINEAR
    storage: Storage  # LOAD
    stride: int  # RAMP
    picks: tuple[int, ...]  # SHUFFLE: the source of each vector lane; -1 is any value
    reducer: Op  # REDUCE

    @property
    def value(self) -> Any:
        """A constant's number."""
        bits = self.payload
        return struct.unpack("d", bits)[0] if isinstance(bits, bytes) else bits

    def __repr__(self) -> str:
        from .printer import format_expr  # which imports this module

        return format_expr(self)


# The names share the payload's slot. A property would cost a call at every node of every pass.
for _name in Expr.__annotations__.keys() - Expr.__slots__:
    setattr(Expr, _name, Expr.__dict__["payload"])


class _Entry(weakref.ref[Expr]):
    """As in a WeakValueDictionary, whose methods would take a third of the time of `node`."""

    __slots__ = ("key",)
    key: tuple[object, ...]


_nodes: dict[tuple[object, ...], _Entry] = {}


def _drop(entry: _Entry, nodes: object = _nodes, remove: Any = _remove_dead_weakref) -> None:
    """The defaults outlive the module's names at exit."""
    remove(nodes, entry.key)


_plain_of = attrgetter("plain")
_serials = iter(range(1 << 62))


_NAMING_OPS = frozenset((Op.PARAM, Op.VAR, Op.CALL, Op.IMAGE, Op.SHAPE, Op.LOAD))


def _identity(payload: Payload) -> object:
    kind = payload.__class__
    if isinstance(payload, tuple):
        return id(payload[0]), *payload[1:]
    is_rvar = kind is not str and isinstance(payload, str)
    return id(payload) if is_rvar or kind.__hash__ is object.__hash__ else payload


def node(
    op: Op,
    type: Type,
    args: tuple[Expr, ...] = (),
    payload: Payload = None,
    site: Site | None = None,
) -> Expr:
    """The node exactly as given, with no simplification."""
    # The table holds its keys, and a Func leads back to its calls. So that a pipeline can be
    # freed, a key has only the ids of what the node itself keeps alive.
    named = _identity(payload) if op in _NAMING_OPS else payload
    key: tuple[object, ...]
    if len(args) == 2:
        key = (op, type, site, named, id(args[0]), id(args[1]))
    else:
        key = (op, type, site, named, *map(id, args)) if args else (op, type, site, named)
    entry = _nodes.get(key)
    if entry is not None and (made := entry()) is not None:
        return made
    made = Expr()
    made.op, made.type, made.args, made.payload, made.site = op, type, args, payload, site
    made.facts = None  # type: ignore[assignment]
    made.serial = next(_serials)
    plain_args = tuple(map(_plain_of, args))
    if site is None and plain_args == args:
        made.plain = made
        free = frozenset((made.symbol,)) if op is Op.INDEX or op is Op.PARAM else _NOTHING
        reads = frozenset((made.storage,)) if op is Op.LOAD else _NOTHING
        for arg in args:
            if not arg.free <= free:
                free = free | arg.free if free else arg.free
            if not arg.reads <= reads:
                reads = reads | arg.reads if reads else arg.reads
        made.free, made.reads = free, reads
    else:
        plain = made.plain = node(op, type, plain_args, payload)
        made.free, made.reads = plain.free, plain.reads
    entry = _Entry(made, _drop)
    entry.key = key
    _nodes[key] = entry
    return made


def with_args(e: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other operands, with no simplification."""
    return e if args == e.args else node(e.op, e.type, args, e.payload, e.site)


def const(type: Type, value: float) -> Expr:
    """A scalar constant, wrapped or rounded to its type."""
    if not type.is_float:
        return _integer(type, int(value))
    return node(Op.CONST, type, (), struct.pack("d", round_to(type, value)))


@lru_cache(maxsize=4096)
def _integer(type: Type, value: int) -> Expr:
    return node(Op.CONST, type, (), type.wrap(value))


def round_to(type: Type, value: float) -> float:
    """The nearest value of a float type."""
    if type.kind == "bfloat":
        return struct.unpack("f", struct.pack("I", bfloat_bits(value) << 16))[0]
    code = {16: "e", 32: "f", 64: "d"}[type.bits]
    try:
        return struct.unpack(code, struct.pack(code, float(value)))[0]
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def bfloat_bits(value: float) -> int:
    """The upper half of the nearest float32, rounded to nearest with ties to even."""
    (bits,) = struct.unpack("I", struct.pack("f", round_to(F32, value)))
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 & 0xFFFF


def postorder(
    roots: Iterable[Expr],
    known: Container[Expr] = (),
    enter: Callable[[Expr], object] | None = None,
) -> Iterator[Expr]:
    """Each node once, operands first, with no recursion.

    Nodes that are `known`, or that `enter` turns down, are left out with all that is below them.
    """
    seen: set[Expr] = set()
    parents: list[Expr] = []
    pending = [iter(tuple(roots))]  # the operands that each parent has left
    while pending:
        for current in pending[-1]:
            if current not in seen and current not in known:
                seen.add(current)
                if enter is None or enter(current):
                    if current.args:
                        parents.append(current)
                        pending.append(iter(current.args))
                        break
                    yield current
        else:
            pending.pop()
            if parents:
                yield parents.pop()


def rewrite(
    root: Expr,
    visit: Callable[[Expr, tuple[Expr, ...]], Expr],
    done: dict[Expr, Expr] | None = None,
    enter: Callable[[Expr], object] | None = None,
) -> Expr:
    """Rebuilds bottom up: `visit(node, new operands)`. Share `done` between related roots."""
    if done is None:
        done = {}
    elif root in done:
        return done[root]
    if enter is not None and not enter(root):
        return done.get(root, root)  # `enter` may have given the answer itself
    # As `postorder` does it, with no generator: this loop is much of the time to compile.
    refused: set[Expr] = set()
    parents, pending = [root], [iter(root.args)]
    while parents:
        for current in pending[-1]:
            if current in done or current in refused:
                continue
            if enter is not None and not enter(current):
                refused.add(current)
            elif current.args:
                parents.append(current)
                pending.append(iter(current.args))
                break
            else:
                done[current] = visit(current, ())
        else:
            pending.pop()
            args = (parent := parents.pop()).args
            done[parent] = visit(parent, tuple(map(done.get, args, args)))
    return done[root]
