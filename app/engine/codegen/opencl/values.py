"""Lines of C, and the expressions on them.

An expression gets a name where it is used twice, where it comes from another line of the script
than its user, or where it grows long. So each line of C has one source line to lead to.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager

from ....base.errors import HalideError
from ....base.source import Site
from ...ir.expr import Expr, Linear, Op, node, postorder
from ...ir.linear import from_terms, terms_of
from ...ir.program import Text
from ...ir.ranges import alignment
from ...ir.stmt import Storage, written_in
from ...ir.types import F64, I32
from ...lower.gpu.kernel import Kernel, origin, roots_of
from ...lower.gpu.limits import DeviceLimits
from .fences import Fences
from .names import CNames
from .operations import (
    UNARY,
    CText,
    Operations,
    call,
    infix,
    memory_type,
    value_type,
    variable_type,
)

_LONGEST, _LONGEST_LANE = 64, 20
_UNNAMED = (Op.CONST, Op.INDEX, Op.PARAM, Op.RAMP)


class ValueWriter:
    def __init__(self, kernel: Kernel, operations: Operations, limits: DeviceLimits) -> None:
        self.text = Text([], [])
        self.names = CNames()
        self.operations = operations
        self._kernel, self._limits = kernel, limits
        self._changing = written_in(kernel.body) - kernel.private.keys() - kernel.local.keys()
        self._fences = Fences(kernel) if limits.runs_ptx else None
        self._depth = 1
        self._known: dict[Expr, CText] = {}  # by plain node, for what is in scope and still true
        self._temporaries = 0
        self._bases: dict[Expr, Expr] = {}
        self._lanes: set[Expr] = set()  # the scalars that vectors are made of
        roots = roots_of(kernel.body)
        self._uses = Counter(roots)
        for e in postorder(roots):
            # An address stands on a line of its own, and a float's remainder spells each twice.
            is_twice = e.op is Op.RAMP or (e.op is Op.MOD and e.type.is_float)
            self._uses.update(e.args * (1 + is_twice))
            if e.op is Op.SHUFFLE and e.type.lanes > 1:
                self._lanes.update(e.args)
            if e.op is Op.LINEAR and len(e.args) > 1:
                self._bases[e] = from_terms(0, terms_of(e)[1])
        # Neighbouring addresses share their variable part, and differ by a constant.
        sharers = Counter(self._bases.values())
        self._bases = {e: base for e, base in self._bases.items() if sharers[base] > 1}
        self._uses.update(self._bases.values())

    def line(self, text: str, site: Site | None) -> None:
        self.text.lines.append("    " * self._depth + text)
        self.text.sites.append(site)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Names made inside end with it. What was forgotten inside stays forgotten."""
        outside = set(self._known.items())
        self._depth += 1
        yield
        self._depth -= 1
        self._known = {e: code for e, code in self._known.items() if (e, code) in outside}

    def forget(self, storages: Set[Storage]) -> None:
        """Call this when the storages may have changed."""
        self._known = {e: code for e, code in self._known.items() if e.reads.isdisjoint(storages)}

    def assume(self, e: Expr, code: CText) -> None:
        self._known[e.plain] = code

    def name(self, kind: str, code: CText, site: Site | None) -> CText:
        self._temporaries += 1
        self.line(f"const {kind} t{self._temporaries} = {code.text};", site)
        return CText(f"t{self._temporaries}", is_int=kind == "int")

    def value(self, root: Expr, site: Site, named: bool = False) -> CText:
        """Writes the lines that `root` needs, and gives its code."""
        order = list(self._unknown([root]))
        sites = {root.plain: site}  # of the line on which each node's user stands
        for e in reversed(order):
            for arg in self._operands(e):
                sites.setdefault(arg.plain, _blame(e, sites[e.plain]))
        spelled: dict[Expr, CText] = {}
        for e in order:
            plain, blamed = e.plain, _blame(e, sites[e.plain])
            self._check_type(e, blamed)
            args = [self._known.get(arg.plain) or spelled[arg.plain] for arg in self._operands(e)]
            code = spelled[plain] = self._spell(e, args)
            if self._needs_name(e, code, blamed, sites[plain]) or (named and e is root and e.reads):
                self._known[plain] = self.name(variable_type(e.type), code, blamed)
        return self._known.get(root.plain) or spelled[root.plain]

    def limit(self, extent: Expr, site: Site) -> CText:
        """As `value`, for what a loop's counter is compared with."""
        code = self.value(extent, site, named=True)
        if self._fences and self._fences.before_comparing(extent):
            return self.name("int", self.operations.fenced(I32, code), site)
        return code

    def _unknown(self, roots: Iterable[Expr]) -> Iterator[Expr]:
        """As `postorder`, but a node stands for all its twins from other sites."""
        seen: set[Expr] = set()
        stack = [(root, False) for root in roots]
        while stack:
            e, expanded = stack.pop()
            if expanded:
                yield e
            elif e.plain not in seen and e.plain not in self._known:
                seen.add(e.plain)
                stack.append((e, True))
                stack.extend((arg, False) for arg in reversed(self._operands(e)))

    def _operands(self, e: Expr) -> tuple[Expr, ...]:
        base = self._bases.get(e.plain)
        return e.args if base is None or base is e.plain else (base,)

    def _needs_name(self, e: Expr, code: CText, blamed: Site, user: Site) -> bool:
        is_lane = e.op is Op.SHUFFLE and e.type.lanes == 1
        is_register = e.op is Op.LOAD and e.storage in self._kernel.private and not e.args[0].free
        is_offset = e.op is Op.LINEAR and len(code.text) < 16
        if e.op in _UNNAMED or is_lane or is_register or is_offset or code.text.isidentifier():
            return False
        is_wide_load = e.op is Op.LOAD and e.type.lanes > 1
        # In an arm of `?:`, NVIDIA may merge it with a read-only load, and then fetch it too early.
        if e.op is Op.LOAD and e.storage in self._changing:
            return True
        is_elsewhere = bool(e.reads) and _line_of(blamed) != _line_of(user)
        longest = _LONGEST_LANE if e.plain in self._lanes else _LONGEST
        is_long = len(code.text) > longest and e.type.lanes == 1
        return self._uses[e.plain] > 1 or is_wide_load or is_elsewhere or is_long

    def _check_type(self, e: Expr, site: Site) -> None:
        if e.type.scalar is F64:
            self.operations.uses_float64 = True
            if not self._limits.has_float64:
                remedy = "Use Float(32), or compute this Func on the host."
                raise HalideError(f"{self._limits.name} has no float64", site.span, remedy)

    def _spell(self, e: Expr, args: list[CText]) -> CText:
        if e.op is Op.INDEX or e.op is Op.PARAM:
            return self.operations.from_memory(e.type, CText(self.names.of(e.param, e.param.name)))
        if e.op is Op.RAMP:
            return args[0]
        if e.op is Op.LOAD and e.type.lanes == 1:
            return self.operations.from_memory(e.type, self.element(e.storage, args[0]))
        if e.op is Op.LOAD:
            return self._wide_load(e, args[0])
        if (operands := self._operands(e)) is not e.args:
            e = node(Op.LINEAR, I32, operands, Linear(e.linear.constant, (1,)))
        for position, arg in enumerate(e.args):
            if self._fences and self._fences.between(arg, e):
                args[position] = self.operations.fenced(arg.type, args[position])
        return self.operations.spell(e, args)

    def element(self, storage: Storage, index: CText) -> CText:
        return CText(f"{self.names.of(storage, storage.name)}[{index.text}]")

    def address(self, storage: Storage, index: CText) -> CText:
        array = CText(self.names.of(storage, storage.name))
        return array if index.text == "0" else infix(Op.ADD, array, index)

    def space(self, storage: Storage) -> str:
        return "__local" if storage in self._kernel.local else "__global"

    def _wide_load(self, e: Expr, index: CText) -> CText:
        storage, address = e.storage, self.address(e.storage, index)
        if not is_aligned(storage, e.args[0]):
            return call(f"vload{e.type.lanes}", CText("0"), address)
        word = word_type(storage, e.type.lanes)
        loaded = CText(f"*({self.space(storage)} const {word} *){address.within(UNARY)}", UNARY)
        return loaded if word == value_type(e.type) else call(f"as_{value_type(e.type)}", loaded)


def is_aligned(storage: Storage, ramp: Expr) -> bool:
    modulus, remainder = alignment(ramp.args[0])
    lanes = ramp.type.lanes
    return modulus % lanes == 0 and (remainder + origin(storage)) % lanes == 0


def word_type(storage: Storage, lanes: int) -> str:
    """The type in which to move a vector: drivers split long vectors of narrow elements."""
    if lanes <= 4:
        return memory_type(storage.type.with_lanes(lanes))
    return f"uint{storage.type.bytes * lanes // 4}"


def _blame(e: Expr, user: Site) -> Site:
    return e.site if e.site is not None and e.site.span is not None else user


def _line_of(site: Site) -> tuple[str, int] | None:
    return (site.span.file, site.span.line) if site.span else None
