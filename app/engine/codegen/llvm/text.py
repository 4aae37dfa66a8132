"""The spelling of LLVM IR, and a module that gathers functions with their debug locations."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from functools import cache

from ....base.source import Site
from ...ir.program import Text
from ...ir.stmt import For
from ...ir.types import Type

Line = tuple[str, Site | None]
_FLOATS = {16: "half", 32: "float", 64: "double"}
_FIRST_NODE = 5  # metadata numbers below this are in the fixed preamble
_PREAMBLE = """\
attributes #0 = { nounwind "prefer-vector-width"="512" "no-builtins" }
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "sites", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DISubroutineType(types: !{})
!4 = !{!"storage"}"""


@cache
def spell(type: Type) -> str:
    scalar = _FLOATS[type.bits] if type.is_float else f"i{type.bits}"
    return scalar if type.lanes == 1 else f"<{type.lanes} x {scalar}>"


def suffix(type: Type) -> str:
    """As in the name of an overloaded intrinsic."""
    return f"v{type.lanes}" * (type.lanes > 1) + ("f" if type.is_float else "i") + str(type.bits)


def literal(type: Type, value: float) -> str:
    """A constant, in every lane of a vector type."""
    if type.is_float:
        text = "0x" + struct.pack(">d", value).hex().upper()
    elif type.is_bool:
        text = "true" if value else "false"
    else:
        text = str(type.with_kind("int").wrap(int(value)))
    return text if type.lanes == 1 else f"splat ({spell(type.scalar)} {text})"


def mask(lanes: list[int] | tuple[int, ...] | range) -> str:
    """A shuffle's mask; a negative lane is one that nobody reads."""
    listed = ", ".join([f"i32 {lane}" if lane >= 0 else "i32 poison" for lane in lanes])
    return f"<{len(lanes)} x i32> <{listed}>"


def identifier(name: str) -> str:
    """A user's name, reduced to what is safe in IR and in assembly. It need not be unique."""
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:40]


@dataclass
class LlvmModule:
    text: str  # holds no script line numbers or paths, so it can key a cache
    sites: list[Site]  # debug line n means sites[n - 1]
    listing: Text
    tasks: dict[str, For]  # the parallel loop that each task function runs
    shared_bytes: int
    thread_bytes: int
    keeps_results: bool  # in its arena, from run to run

    def arena_bytes(self, threads: int) -> int:
        return self.shared_bytes + threads * self.thread_bytes


@dataclass
class ModuleWriter:
    features: frozenset[str]
    declarations: dict[str, str] = field(default_factory=dict)
    tasks: dict[str, For] = field(default_factory=dict)
    sites: dict[Site, int] = field(default_factory=dict)
    listing: Text = field(default_factory=lambda: Text([], []))
    _code: list[str] = field(default_factory=list)
    _metadata: list[str] = field(default_factory=list)
    _alias_tags: dict[object, str] = field(default_factory=dict)

    def _node(self, text: str) -> str:
        name = f"!{_FIRST_NODE + len(self._metadata)}"
        self._metadata.append(f"{name} = {text}")
        return name

    def alias_tag(self, memory: object) -> str:
        """Accesses with different tags never touch the same bytes."""
        if memory not in self._alias_tags:
            kind = self._node(f'!{{!"{len(self._alias_tags)}", !4, i64 0}}')
            self._alias_tags[memory] = self._node(f"!{{{kind}, {kind}, i64 0}}")
        return self._alias_tags[memory]

    def add_function(self, name: str, heading: str, lines: list[Line], is_plain: bool) -> None:
        scope = self._node(
            f'distinct !DISubprogram(name: "{name}", file: !1, type: !3, unit: !0,'
            " spFlags: DISPFlagDefinition)"
        )
        attributes = '#0 "plain"' if is_plain else "#0"  # see `runtime/optimize.py`
        locations: dict[Site | None, str] = {}
        self._code.append(f"{heading} {attributes} !dbg {scope} {{")
        self._list(f"{heading} {{", None)
        for text, site in lines:
            if text[-1] == ":":
                self._code.append(text)
                self._list(text, None)
                continue
            if site not in locations:
                line = self.sites.setdefault(site, len(self.sites) + 1) if site else 0
                locations[site] = self._node(f"!DILocation(line: {line}, scope: {scope})")
            self._code.append(f"{text}, !dbg {locations[site]}")
            self._list("  " + text.partition(", !")[0], site)
        self._code.append("}")
        self._list("}", None)
        self._list("", None)

    def _list(self, text: str, site: Site | None) -> None:
        self.listing.lines.append(text)
        self.listing.sites.append(site)

    def text(self, triple: str) -> str:
        declared = list(self.declarations.values())
        return "\n".join(
            [f'target triple = "{triple}"', *self._code, *declared, _PREAMBLE, *self._metadata, ""]
        )
