"""Gathers functions into LLVM modules, with their debug locations."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ....base.source import Site
from ...ir.program import Text
from ...ir.stmt import For

ENTRY = "ls_entry"
IN_ORDER = "; in order"  # a first line that turns LLVM's instruction scheduler off
Line = tuple[str, Site | None]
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
_SMALLEST_PART = 120  # lines; a part of its own costs a few milliseconds, as these do


def alias_tag(number: int) -> str:
    """In one function, accesses with different tags never touch the same bytes."""
    return f"!{_FIRST_NODE + 2 * number + 1}"


class FunctionText(NamedTuple):
    name: str
    parameters: str
    lines: list[Line]
    declarations: Mapping[str, str]  # of its callees, by name
    alias_tags: int  # how many it uses
    is_plain: bool  # see `runtime/optimize.py`
    is_in_order: bool  # see `ordering.py`
    stage: str  # the outermost task around it, or the entry

    def heading(self, is_exported: bool) -> str:
        return f"define {'' if is_exported else 'internal '}void @{self.name}({self.parameters})"


class ModulePart(NamedTuple):
    text: str  # holds no script line numbers or paths, so it can key a cache
    sites: list[Site]  # debug line n means sites[n - 1]
    export: str


@dataclass
class ModuleWriter:
    features: frozenset[str]
    functions: list[FunctionText] = field(default_factory=list)
    tasks: dict[str, For] = field(default_factory=dict)


@dataclass
class LlvmModule:
    triple: str
    functions: list[FunctionText]
    tasks: dict[str, For]  # the parallel loop that each task function runs
    shared_bytes: int
    thread_bytes: int
    keeps_results: bool  # in its arena, from run to run

    def arena_bytes(self, threads: int) -> int:
        return self.shared_bytes + threads * self.thread_bytes

    @cached_property
    def whole(self) -> ModulePart:
        return self._part(ENTRY, self.functions, ())

    @cached_property
    def parts(self) -> list[ModulePart]:
        """The same code, with each large parallel stage apart, so that an edit spares the rest."""
        stages: dict[str, list[FunctionText]] = {}
        for function in self.functions:
            stages.setdefault(function.stage, []).append(function)
        large = [
            name
            for name, functions in stages.items()
            if sum(len(each.lines) for each in functions) >= _SMALLEST_PART
        ]
        if len(large) < 2:
            return [self.whole]
        apart = [name for name in large if name != ENTRY]
        rest = [each for each in self.functions if each.stage not in apart]
        return [*(self._part(n, stages[n], ()) for n in apart), self._part(ENTRY, rest, apart)]

    @cached_property
    def listing(self) -> Text:
        lines: list[Line] = []
        for function in self.functions:
            lines.append((f"{function.heading(function.name == ENTRY)} {{", None))
            lines += [
                (text, None) if text[-1] == ":" else ("  " + text.partition(", !")[0], site)
                for text, site in function.lines
            ]
            lines += [("}", None), ("", None)]
        return Text([text for text, _ in lines], [site for _, site in lines])

    def _part(
        self, export: str, functions: Sequence[FunctionText], imports: Collection[str]
    ) -> ModulePart:
        metadata: list[str] = []
        sites: dict[Site, int] = {}

        def node(text: str) -> str:
            name = f"!{_FIRST_NODE + len(metadata)}"
            metadata.append(f"{name} = {text}")
            return name

        for number in range(max(each.alias_tags for each in functions)):
            kind = node(f'!{{!"{number}", !4, i64 0}}')
            node(f"!{{{kind}, {kind}, i64 0}}")
        code = [f'target triple = "{self.triple}"']
        if any(f.is_in_order for f in functions) and all(
            f.is_in_order or len(f.lines) < _SMALLEST_PART for f in functions
        ):
            code.insert(0, IN_ORDER)
        declared = {name: f"declare void @{name}(ptr, ptr, i64)" for name in imports}
        for function in functions:
            scope = node(
                f'distinct !DISubprogram(name: "{function.name}", file: !1, type: !3, unit: !0,'
                " spFlags: DISPFlagDefinition)"
            )
            attributes = '#0 "plain"' if function.is_plain else "#0"
            code.append(f"{function.heading(function.name == export)} {attributes} !dbg {scope} {{")
            locations: dict[Site | None, str] = {}
            for text, site in function.lines:
                if text[-1] == ":":
                    code.append(text)
                    continue
                if site not in locations:
                    line = sites.setdefault(site, len(sites) + 1) if site else 0
                    locations[site] = node(f"!DILocation(line: {line}, scope: {scope})")
                code.append(f"{text}, !dbg {locations[site]}")
            code.append("}")
            declared.update(function.declarations)
        text = "\n".join([*code, *declared.values(), _PREAMBLE, *metadata, ""])
        return ModulePart(text, list(sites), export)
