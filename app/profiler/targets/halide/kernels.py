"""From Halide's kernels and the lines of their OpenCL C or PTX to Funcs, stages and source."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from ....base.source import Site
from ....engine.ir.program import Text
from ....libhalide.statement import LoweredStatement, Node
from ...recorders.device.ptx import ENTRY
from .sites import Sites

_KERNEL = re.compile(r"__kernel void (\w+)\(")
_LOOP = re.compile(r"\s*for \(int (\w+) =")
_PRODUCER = re.compile(r"\s*// (produce|consume) (.+)")
_BLOCK = re.compile(r'// %"?\d+_(produce|consume|for|end_for)_([^"\s]+?)(?:\.preheader\d*)?"?$')
_REPEAT = re.compile(r"__\d+$")  # Halide numbers a name that it has given before


class HalideKernel(NamedTuple):
    label: str  # such as `blur_s1`, as under the target `opencl`
    loop: Node  # its outermost block loop
    site: Site | None


class HalideKernels:
    def __init__(self, statement: LoweredStatement, sites: Sites) -> None:
        """`statement` is the form whose kernels are still in place."""
        self._sites, self.computes_on_host = sites, computes_on_host(statement)
        self._loops = {_in_c(node.name): node for node in statement.nodes if node.kind == "loop"}
        self._named: dict[str, HalideKernel] = {}
        self._labels: Counter[str] = Counter()

    def named(self, name: str) -> HalideKernel | None:
        """None for a kernel that is no stage's, such as an extern function's own."""
        own = name.removeprefix("_kernel")
        loop = self._loops.get(own) or self._loops.get(_REPEAT.sub("", own))
        if name not in self._named and loop and loop.func:
            label = f"{self._sites.func(loop.func)}_s{loop.stage}"
            self._labels[label] += 1  # each specialization has a kernel
            label += f"_{self._labels[label]}" * (self._labels[label] > 1)
            self._named[name] = HalideKernel(label, loop, self._sites.directive(loop))
        return self._named.get(name)

    def listing(self, source: str) -> tuple[Text, dict[str, int]]:
        """With the line of each kernel. An inlined Func's lines belong to its caller."""
        text, firsts = Text(source.split("\n"), []), {}
        inside: list[Node] = []  # the latest loop of each Func that is being produced
        for number, line in enumerate(text.lines, 1):
            site = self._sites.definition(inside[-1]) if inside else None
            if (found := _KERNEL.match(line)) and (kernel := self.named(found[1])):
                inside, site, firsts[found[1]] = [kernel.loop], kernel.site, number
            elif line.startswith("} // kernel"):
                inside = []
            elif inside and (found := _LOOP.match(line)) and found[1] in self._loops:
                inside[-1] = self._loops[found[1]]
                site = self._sites.directive(inside[-1])
            elif inside and (found := _PRODUCER.match(line)):
                if found[1] == "produce":
                    inside.append(Node("produce", 0, "", func=found[2]))
                elif len(inside) > 1:
                    inside.pop()
                site = self._sites.definition(inside[-1])
            text.sites.append(site)
        return text, firsts

    def ptx_listing(self, ptx: str) -> tuple[Text, dict[str, int]]:
        """With the line of each kernel. Only the names of LLVM's blocks say where a Func begins."""
        text, firsts = Text(ptx.splitlines(), []), {}
        nodes: list[Node] = []  # of the kernel
        site = None
        for number, line in enumerate(text.lines, 1):
            own = None
            if found := ENTRY.match(line):
                kernel = self.named(found[1])
                nodes, firsts[found[1]] = list(kernel.loop.walk()) if kernel else [], number
                own, site = kernel and kernel.site, self._next_store(nodes, 0)
            elif nodes and (found := _BLOCK.search(line)):
                kind = {"for": "loop", "end_for": "loop"}.get(found[1], found[1])
                places = (n for n, at in enumerate(nodes) if (at.kind, at.name) == (kind, found[2]))
                if (place := next(places, None)) is not None:
                    own = self._sites.directive(nodes[place]) if found[1] == "for" else None
                    place += len(list(nodes[place].walk())) * (found[1] == "end_for")
                    site = self._next_store(nodes, place) or site
            text.sites.append(own or site)
            if line == "}":
                nodes, site = [], None
        return text, firsts

    def _next_store(self, nodes: list[Node], place: int) -> Site | None:
        """LLVM merges blocks, so it is certain only in a kernel with one stage."""
        store = next((node for node in nodes[place:] if node.kind == "store"), None)
        site = self._sites.definition(store) if store else None
        stages = {(node.func, node.stage) for node in nodes if node.kind == "store"}
        return site._replace(approximate=True) if site and len(stages) > 1 else site


def computes_on_host(statement: LoweredStatement) -> bool:
    stores = (node for node in statement.nodes if node.kind == "store" and node.holds_func)
    return not all(any(map(_is_block_loop, store.around())) for store in stores)


def _is_block_loop(node: Node) -> bool:
    return node.kind == "loop" and node.text.startswith("gpu_block")


def _in_c(name: str) -> str:
    """As Halide writes a name in C."""
    plain = re.sub(r"[^\w.$]", "___", name, flags=re.ASCII).replace(".", "_").replace("$", "__")
    return plain if plain.startswith("_") else f"_{plain}"
