"""Gathers instructions into regions, and computes scalars once, as far out as they allow."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ....base.source import Site
from ...ir.expr import Expr, Op, postorder
from ...ir.pipeline import Parameter
from ...ir.stmt import Storage, Variable
from ...ir.types import Type
from .isa import (
    INTERNAL,
    Item,
    LoopRegion,
    NpuBuffer,
    NpuInstruction,
    Opcode,
    Operand,
    Operation,
    Register,
    Unit,
    Value,
    View,
)


@dataclass
class _Scope:
    items: list[Item] = field(default_factory=list)
    known: list[Expr] = field(default_factory=list)


def blame(e: Expr, stage: Site) -> Site:
    """The site of a node that is evaluated for this definition."""
    return e.site._replace(within=stage.func) if e.site and e.site.span else stage


class Emitter:
    def __init__(
        self, params: tuple[Parameter, ...], reach: Callable[[Storage], NpuBuffer]
    ) -> None:
        """`reach` gives the buffer in which the scalar unit finds a storage."""
        self._params, self._reach = params, reach
        self._scopes = [_Scope()]
        self._counters: dict[Variable, tuple[Register, int]] = {}  # and the depth of its scope
        self._known: dict[Expr, Register] = {}
        self._loaded: dict[Expr, Register] = {}  # valid until the next statement
        self._stage: Site | None = None
        self.registers = 0

    @property
    def items(self) -> list[Item]:
        return self._scopes[-1].items

    def begin_statement(self, stage: Site | None) -> None:
        self._stage = stage
        self._loaded.clear()

    def register(self, type: Type) -> Register:
        self.registers += 1
        return Register(self.registers - 1, type)

    @contextmanager
    def region(
        self, head: NpuInstruction, tail: NpuInstruction | None = None, var: Variable | None = None
    ) -> Iterator[None]:
        if var is not None:
            assert isinstance(head.result, Register)
            self._counters[var] = head.result, len(self._scopes)
        self._scopes.append(_Scope())
        yield
        scope = self._scopes.pop()
        for e in scope.known:
            del self._known[e]
        if scope.items:
            self.items.append(LoopRegion(head, scope.items, tail))

    def emit(self, instruction: NpuInstruction) -> None:
        """Adds an instruction whose scalar operands may still be expressions."""
        site = instruction.site

        def resolved(operand: Operand) -> Operand:
            if isinstance(operand, View):
                return replace(operand, offset=self.value(operand.offset))
            return self.value(operand, site)

        instruction.operands = tuple(map(resolved, instruction.operands))
        if isinstance(result := instruction.result, View):
            instruction.result = replace(result, offset=self.value(result.offset))
        instruction.shape = tuple(map(self.value, instruction.shape))
        instruction.stage = self._stage
        self.items.append(instruction)

    def value(self, root: Value, stage: Site = INTERNAL) -> Value:
        """With no `stage`, the work counts as address arithmetic, except where it uses data."""
        if isinstance(root, Register):
            return root

        def is_new(e: Expr) -> bool:
            return e.op is not Op.LOAD and self._find(e) is None

        for e in postorder((root,), enter=lambda e: is_new(e) or self._load(e)):
            if self._find(e) is None:
                self._compute(e, self._stage or stage if e.reads else stage)
        return self._found(root)

    def _find(self, e: Expr) -> Value | None:
        if e.op is Op.CONST:
            return e.plain
        if e.op is Op.INDEX:
            return self._counters[e.var][0]
        return (self._loaded if e.reads else self._known).get(e.plain)

    def _found(self, e: Expr) -> Value:
        found = self._find(e)
        assert found is not None
        return found

    def _load(self, e: Expr) -> bool:
        """Handles a load apart from its index, which is address arithmetic. Never enters it."""
        if self._find(e) is None:
            source = View(self._reach(e.storage), e.args[0])
            site, result = blame(e, self._stage or INTERNAL), self.register(e.type)
            self.emit(NpuInstruction(Opcode.LOAD, Unit.SCALAR, site, result, (source,)))
            self._loaded[e.plain] = result
        return False

    def _compute(self, e: Expr, stage: Site) -> None:
        site = blame(e, stage) if stage.span else INTERNAL
        operands, result = tuple(map(self._found, e.args)), self.register(e.type)
        made = NpuInstruction(
            Opcode.COMPUTE, Unit.SCALAR, site, result, operands, stage=self._stage
        )
        if e.op is Op.PARAM:
            made.opcode, made.detail = Opcode.PARAM, self._params.index(e.param)
        elif e.op is Op.LINEAR:
            made.opcode, made.detail = Opcode.MULTIPLY_ADD, e.linear
        else:
            made.detail = Operation.of(e)
        if e.reads:
            self._loaded[e.plain] = result
            self.items.append(made)
            return
        depths = [self._counters[var][1] for var in e.free if isinstance(var, Variable)]
        scope = self._scopes[max(depths, default=0)]
        scope.items.append(made)
        scope.known.append(e.plain)
        self._known[e.plain] = result
