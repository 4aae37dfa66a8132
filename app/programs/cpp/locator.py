"""Turns the shim's sites into places in the user's C++."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ...base.source import CallChain, Span
from .declarations import Declaration, declarations
from .line_table import LineTable
from .messages import NewSites
from .spans import expression_at, method_at
from .texts import Texts
from .tokens import Code


class TokenPlace(NamedTuple):
    code: Code
    token: int


class Declared(NamedTuple):
    code: Code
    declaration: Declaration

    @property
    def span(self) -> Span:
        return self.code.span(self.declaration.tokens[0], self.declaration.tokens[-1])


class Locator:
    def __init__(self, executable: Path, files: Collection[Path], texts: Texts, main: Path) -> None:
        self._executable, self._files, self._texts = executable, files, texts
        self._stacks: list[list[int]] = []
        self._places: dict[int, TokenPlace | None] = {}
        self._spans: dict[tuple[int, str], Span | None] = {}
        self._chains: dict[int, CallChain] = {}
        self._codes: dict[Path, Code] = {}
        self._declared: dict[Code, list[Declared]] = {}
        self.unnamed: dict[str, int] = {}  # the site at which Halide made up each name
        self.start = Span(str(main), 1, 0, 1, 0)  # stands in where no line is known

    @cached_property
    def _lines(self) -> LineTable:
        return LineTable(self._executable, self._files)

    def add(self, sites: NewSites) -> None:
        self._stacks += sites.stacks
        self.unnamed.update(sites.unnamed)

    def place(self, site: int) -> TokenPlace | None:
        """In the innermost frame that is the user's own."""
        if site not in self._places:
            frames = self._stacks[site] if site >= 0 else []
            self._places[site] = None
            if point := next(filter(None, map(self._lines.point_at, frames)), None):
                code = self._code(point.file)
                column = self._texts.column(point.file, code.line(point.line), point.byte)
                index = code.index_at(point.line, column)
                self._places[site] = None if index is None else TokenPlace(code, index)
        return self._places[site]

    def chain(self, site: int) -> CallChain:
        """The user's lines that called the function in which the site lies."""
        if site not in self._chains:
            points = filter(
                None, map(self._lines.point_at, self._stacks[site] if site >= 0 else [])
            )
            self._chains[site] = tuple((str(point.file), point.line) for point in points)[1:]
        return self._chains[site]

    def expression(self, site: int, operator: str = "") -> Span | None:
        if (site, operator) not in self._spans:
            place = self.place(site)
            found = place and place.code.span(*expression_at(*place, operator))
            self._spans[site, operator] = found
        return self._spans[site, operator]

    def directive(self, site: int) -> Span | None:
        place = self.place(site)
        call = place and method_at(*place)
        return place.code.span(*call) if place and call else self.expression(site)

    def declared_in(self, code: Code) -> list[Declared]:
        if code not in self._declared:
            self._declared[code] = [Declared(code, each) for each in declarations(code)]
        return self._declared[code]

    def codes(self) -> list[Code]:
        return [self._code(file) for file in sorted(self._files)]

    def declared(self) -> list[Declared]:
        return [each for code in self.codes() for each in self.declared_in(code)]

    def named(
        self, name: str, types: Collection[str], near: TokenPlace | None = None
    ) -> Declared | None:
        """The declaration that gives its object this name."""
        found = [
            each
            for each in (self.declared_in(near.code) if near else self.declared())
            if each.declaration.given_name == name and each.declaration.type in types
        ]
        in_scope = [each for each in found if near and near.token in each.declaration.scope]
        return in_scope[-1] if in_scope else next(iter(found), None)

    def _code(self, file: Path) -> Code:
        if file not in self._codes:
            self._codes[file] = Code(str(file), self._texts.text(file))
        return self._codes[file]
