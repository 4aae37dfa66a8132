"""Statements. Expressions are pure and shared, so there is no `let`: back ends place each node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...base.source import Site
from .expr import Expr, Symbol, const
from .pipeline import Image, LoopKind, Parameter
from .types import Type

KEPT = "Kept"  # a Storage's memory that holds zeros at first, and lasts from run to run


@dataclass(eq=False, slots=True)
class Variable:
    """A loop's counter: an identity whose name is only for display. It stays in [low, high]."""

    name: str
    low: int
    high: int


class BufferMin(NamedTuple):
    buffer: int  # in `PipelineDef.images`
    dimension: int


@dataclass(eq=False, kw_only=True)
class Shift(Parameter):
    """An argument that only moves coordinates. The code is right for values in [least, most]."""

    source: BufferMin | Expr  # the Expr is over the pipeline's own Params
    least: float
    most: float
    usual: float  # in the call that the code was made for


@dataclass(eq=False, slots=True)
class Storage:
    """Memory for one value of a Func, or a caller's buffer.

    Element `c` lies at the sum of `(c[d] - mins[d]) * strides[d]`; a folded dimension takes
    `c[d] % extents[d]` instead. Only an internal buffer's mins can depend on loops; any
    buffer's can depend on Shifts.
    """

    name: str
    type: Type
    func: str | None = None  # None for an input
    image: Image | None = None  # None for an internal buffer
    mins: tuple[Expr, ...] = ()
    extents: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    folded: frozenset[int] = frozenset()
    size: int = 0  # elements from index 0 that may be read, padding included
    memory: str = "Auto"  # the name of a MemoryType, or KEPT

    @property
    def bytes(self) -> int:
        return self.size * self.type.bytes


class Write(NamedTuple):
    storage: Storage
    # Coordinates, or one element index once flattened.
    index: tuple[Expr, ...]  # type: ignore[assignment]
    value: Expr


@dataclass(frozen=True, eq=False, slots=True)
class Store:
    """Evaluates every index and value, then writes them. Vector lanes are written in order."""

    writes: tuple[Write, ...]
    site: Site
    stage: int = 0
    atomic: bool = False  # other threads may update the same element
    mask: Expr | None = None  # the lanes that are written. All of them are evaluated

    @property
    def is_plain(self) -> bool:
        """Whether it only writes all of its lanes, so that it may be merged or moved."""
        return not self.atomic and self.mask is None


@dataclass(frozen=True, eq=False, slots=True)
class For:
    """Runs `body` for `var` in [min, min + extent); not at all where the extent is below 1."""

    var: Variable
    min: Expr
    extent: Expr
    kind: LoopKind
    body: Stmt
    site: Site
    partition: str = "auto"
    is_reduction: bool = False  # its iterations may depend on each other
    is_fork: bool = False  # an If on its counter gives each iteration other work: see `async_`

    def over(self, var: Variable, min: Expr, extent: Expr, body: Stmt) -> For:
        """A loop of the same kind. Every pass copies loops, and `replace` is slow."""
        return For(
            var, min, extent, self.kind, body, self.site, self.partition, self.is_reduction,
            self.is_fork,
        )  # fmt: skip


@dataclass(frozen=True, eq=False, slots=True)
class If:
    condition: Expr
    body: Stmt
    otherwise: Stmt
    site: Site


@dataclass(frozen=True, eq=False, slots=True)
class Block:
    stmts: tuple[Stmt, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Allocate:
    """`storage` lives while `body` runs. It starts out holding anything."""

    storage: Storage
    body: Stmt
    site: Site


@dataclass(frozen=True, eq=False, slots=True)
class Produce:
    """Marks the statements that compute one Func, with the producers nested in its loops."""

    func: str
    body: Stmt
    site: Site
    region: tuple[tuple[Expr, Expr], ...] = ()  # (min, extent) as first built; passes leave it
    is_async: bool = False
    lead: int = 0  # by how many batches of the loop around it it may run early
    batch: int = 1  # iterations
    is_memoized: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Invoke:
    """Calls the runtime. Each scalar argument travels as 64 bits: floats as a double's."""

    function: str
    args: tuple[Expr, ...]
    site: Site


@dataclass(frozen=True, eq=False, slots=True)
class Fetch:
    """Asks the cache for the line of a LOAD node, which may lie outside its buffer."""

    load: Expr
    site: Site
    is_distant: bool = False  # its use is far off, so the line waits in the second level


Stmt = Store | For | If | Block | Allocate | Produce | Invoke | Fetch
NOTHING = Block(())
_WITH_BODY = (For, Allocate, Produce)


def variables_in(e: Expr) -> list[Variable]:
    return [symbol for symbol in e.free if isinstance(symbol, Variable)]


def params_in(e: Expr) -> list[Parameter]:
    return [symbol for symbol in e.free if isinstance(symbol, Parameter)]


def has_known_ranges(e: Expr) -> bool:
    """Whether it is free of the user's Params, which may hold anything."""
    return all(isinstance(symbol, Variable | Shift) for symbol in e.free)


def usual_values(e: Expr) -> dict[Symbol, Expr]:
    """For a guess at what it comes to: its Shifts as in the first call."""
    return {each: const(each.type, each.usual) for each in e.free if isinstance(each, Shift)}


def block(stmts: Iterable[Stmt]) -> Stmt:
    """The statements in sequence, with nested blocks spliced in."""
    flat: list[Stmt] = []
    for stmt in stmts:
        flat += stmt.stmts if isinstance(stmt, Block) else (stmt,)
    if not flat:
        return NOTHING
    return flat[0] if len(flat) == 1 else Block(tuple(flat))


def sequence(stmt: Stmt) -> tuple[Stmt, ...]:
    """The inverse of `block`."""
    return stmt.stmts if isinstance(stmt, Block) else (stmt,)


def children(stmt: Stmt) -> tuple[Stmt, ...]:
    if isinstance(stmt, Block):
        return stmt.stmts
    if isinstance(stmt, If):
        return stmt.body, stmt.otherwise
    return (stmt.body,) if isinstance(stmt, _WITH_BODY) else ()


def map_children(stmt: Stmt, visit: Callable[[Stmt], Stmt]) -> Stmt:
    if isinstance(stmt, Block):
        return block([visit(child) for child in stmt.stmts])
    if isinstance(stmt, If):
        return If(stmt.condition, visit(stmt.body), visit(stmt.otherwise), stmt.site)
    if not isinstance(stmt, _WITH_BODY):
        return stmt
    body = visit(stmt.body)
    if body is NOTHING:
        return NOTHING
    if body is stmt.body:
        return stmt
    if isinstance(stmt, For):
        return stmt.over(stmt.var, stmt.min, stmt.extent, body)
    return (
        Allocate(stmt.storage, body, stmt.site)
        if isinstance(stmt, Allocate)
        else replace(stmt, body=body)
    )


def serial_nest(stmt: Stmt) -> tuple[list[For], Stmt]:
    """The serial loops that it starts with, outermost first, and their body."""
    loops = []
    while isinstance(stmt, For) and stmt.kind is LoopKind.SERIAL:
        loops.append(stmt)
        stmt = stmt.body
    return loops, stmt


def within_loops(loops: list[For], body: Stmt) -> Stmt:
    for loop in reversed(loops):
        body = replace(loop, body=body)
    return body


def walk(stmt: Stmt) -> Iterator[Stmt]:
    """The statement and all inside it, outermost first, in program order."""
    stack = [stmt]
    while stack:
        current = stack.pop()
        yield current
        if not isinstance(current, Store):
            stack += children(current)[::-1]


def expressions(stmt: Stmt) -> tuple[Expr, ...]:
    """The expressions that the statement itself evaluates."""
    if isinstance(stmt, Store):
        own = tuple([e for _, at, value in stmt.writes for e in (*at, value)])
        return own if stmt.mask is None else (*own, stmt.mask)
    if isinstance(stmt, For):
        return stmt.min, stmt.extent
    if isinstance(stmt, If):
        return (stmt.condition,)
    if isinstance(stmt, Fetch):
        return (stmt.load,)
    return stmt.args if isinstance(stmt, Invoke) else ()


def written_in(stmt: Stmt) -> set[Storage]:
    return {write.storage for s in walk(stmt) if isinstance(s, Store) for write in s.writes}


def read_in(stmt: Stmt) -> set[Storage]:
    return {storage for s in walk(stmt) for e in expressions(s) for storage in e.reads}


def map_expressions(stmt: Stmt, visit: Callable[[Expr], Expr]) -> Stmt:
    """The statement with its own expressions replaced; those of its children stay."""
    if isinstance(stmt, Store):
        writes = [Write(w.storage, tuple(map(visit, w.index)), visit(w.value)) for w in stmt.writes]
        mask = stmt.mask and visit(stmt.mask)
        return Store(tuple(writes), stmt.site, stmt.stage, stmt.atomic, mask)
    if isinstance(stmt, For):
        first, extent = visit(stmt.min), visit(stmt.extent)
        return stmt.over(stmt.var, first, extent, stmt.body)
    if isinstance(stmt, If):
        return replace(stmt, condition=visit(stmt.condition))
    if isinstance(stmt, Fetch):
        return replace(stmt, load=visit(stmt.load))
    if isinstance(stmt, Invoke):
        return replace(stmt, args=tuple(map(visit, stmt.args)))
    return stmt
