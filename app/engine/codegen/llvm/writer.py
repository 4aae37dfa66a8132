"""Writes one function's instructions, and remembers which values it already holds."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ....base.source import Site
from ...ir.stmt import Storage, Variable
from ...ir.types import Type
from .module import Line, ModuleWriter, alias_tag
from .text import spell, suffix


@dataclass
class _Scope:
    is_loop: bool
    writes: Collection[Storage] | None = None  # of a loop; None where no load may leave the scope
    lines: list[Line] = field(default_factory=list)
    keys: list[Hashable] = field(default_factory=list)


class Writer:
    """A scope's lines join its parent's when it closes, so until then work can move before it."""

    def __init__(self, module: ModuleWriter) -> None:
        self.module = module
        self.site: Site | None = None
        self.known: dict[Hashable, str] = {}
        self.declarations: dict[str, str] = {}
        self.alias_tags: dict[object, str] = {}
        self.prologue: list[Line] = []
        self.depths: dict[object, int] = {}  # the scope that binds each variable and storage
        self._scopes = [_Scope(False)]
        self._target = self._scopes[0]
        self._loaded: dict[Storage, list[Hashable]] = {}
        self._count = 0

    @property
    def lines(self) -> list[Line]:
        return [*self.prologue, *self._scopes[0].lines]

    def fresh(self, hint: str = "") -> str:
        self._count += 1
        return f"{hint}.{self._count}" if hint else f"v{self._count}"

    def alias_tag(self, memory: object) -> str:
        return self.alias_tags.setdefault(memory, alias_tag(len(self.alias_tags)))

    def do(self, text: str) -> None:
        self._target.lines.append((text, self.site))

    def let(self, text: str, hint: str = "") -> str:
        name = f"%{self.fresh(hint)}"
        self._target.lines.append((f"{name} = {text}", self.site))
        return name

    def reserve(self, size: int, hint: str) -> str:
        """Stack memory that lasts for the whole function."""
        name = f"%{self.fresh(hint)}"
        self.prologue.append((f"{name} = alloca [{size} x i8], align 64", None))
        return name

    def call(self, result: str, function: str, *args: tuple[str, str]) -> str:
        types = ", ".join(type for type, _ in args)
        self.declarations.setdefault(function, f"declare {result} @{function}({types})")
        text = f"call {result} @{function}({', '.join(map(' '.join, args))})"
        if result != "void":
            return self.let(text)
        self.do(text)
        return ""

    def intrinsic(self, name: str, type: Type, *operands: str) -> str:
        spelled = spell(type)
        return self.call(
            spelled, f"llvm.{name}.{suffix(type)}", *[(spelled, each) for each in operands]
        )

    def bind(self, subject: Variable | Storage) -> None:
        self.depths[subject] = len(self._scopes) - 1

    def remember(self, key: Hashable, value: str, reads: Iterable[Storage] = ()) -> str:
        self.known[key] = value
        self._target.keys.append(key)
        for storage in reads:
            self._loaded.setdefault(storage, []).append(key)
        return value

    def forget(self, storages: Iterable[Storage]) -> None:
        """Drops the values that were loaded from storage which may now have changed."""
        for storage in storages:
            for key in self._loaded.pop(storage, ()):
                self.known.pop(key, None)

    def aim(
        self,
        needs: Iterable[object] | None,
        site: Site | None,
        reads: frozenset[Storage] = frozenset(),
    ) -> None:
        """Sends the next lines outside all loops that `needs` allows; None keeps them here.

        Lines that load stay behind every condition, and in each loop that writes what they read.
        """
        self.site = site
        scopes = self._scopes
        depth = len(scopes) - 1
        if needs is not None:
            outermost = 0
            for each in needs:
                if (bound := self.depths.get(each, 0)) > outermost:
                    outermost = bound
            if reads:
                held = depth
                while (writes := scopes[held].writes) is not None and reads.isdisjoint(writes):
                    held -= 1
                outermost = max(outermost, held, *[self.depths.get(each, 0) for each in reads])
            while outermost < depth and not scopes[outermost + 1].is_loop:
                outermost += 1
            depth = min(depth, outermost)
        self._target = scopes[depth]

    @contextmanager
    def scope(
        self, is_loop: bool = False, writes: Collection[Storage] | None = None
    ) -> Iterator[None]:
        self._scopes.append(_Scope(is_loop, writes))
        self._target = self._scopes[-1]
        yield
        closed = self._scopes.pop()
        for key in closed.keys:
            self.known.pop(key, None)
        self._target = self._scopes[-1]
        self._target.lines += closed.lines
