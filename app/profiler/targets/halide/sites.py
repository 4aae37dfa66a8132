"""From the lines of Halide's statement to the places in the user's source."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ....base.source import Site, Span
from ....engine.ir.pipeline import Definition
from ....engine.ir.program import Text
from ....libhalide.attribution.llvm_ir import Origin
from ....libhalide.compiler import CompiledRecipe
from ....libhalide.recipes import Serialized
from ....libhalide.statement import LoweredStatement, Node, func_of
from ....schedule.files import schedule_names
from ...calls import Call
from ...findings.nests import Nest

_MADE_UP = re.compile(r"(?<![\w$])[fvrpb]\d+[\w$]*")  # Halide's name for what was given none


class Sites:
    """Halide inlines without a trace, so each site belongs to the Func whose loops run it."""

    def __init__(
        self, call: Call, compiled: CompiledRecipe, produced: Iterable[str], nests: Sequence[Nest]
    ) -> None:
        """`nests` are ours for the same call. They say where each stage reads each buffer."""
        self._compiled = compiled
        others = sorted(set(produced) - compiled.funcs.keys())
        names = schedule_names([*compiled.funcs.values(), *others])[len(compiled.funcs) :]
        self._names = dict(zip(others, names, strict=True)) | compiled.funcs
        self._funcs = {} if call.refusal else {func.name: func for func in call.pipeline.funcs}
        self._spans = dict(call.recipe.spans) if isinstance(call.recipe, Serialized) else {}
        buffers = (each.name for each in compiled.inputs if each.dimensions is not None)
        self._inputs = dict(zip(buffers, call.signature.inputs, strict=True))
        scalars = (each.name for each in compiled.inputs if each.dimensions is None)
        self._params = dict(zip(scalars, call.signature.params, strict=False))
        self._reads: dict[tuple[str, int, str], set[Span | None]] = defaultdict(set)
        for nest in nests:
            for storage, _, site, is_store in nest.accesses:
                if not is_store:
                    buffer = storage.func or storage.name
                    self._reads[nest.name, nest.store.stage, buffer].add(site.span)

    def func(self, name: str) -> str:
        """Our name for one of Halide's Funcs."""
        return self._names.get(name, name)

    def buffer(self, origin: Origin) -> str | None:
        """Our name for the Func or the input that an instruction accesses, where that is sure."""
        node, name = origin.node, origin.buffer
        if node.kind == "store" and origin.is_store:
            name = node.name
        if name is None:
            return None
        # Halide gives an allocation the name of an earlier one whose stack space it takes over.
        if name not in self._inputs and not any(name in _buffers(each) for each in _near(node)):
            return None
        return self.buffer_name(name)

    def buffer_name(self, name: str) -> str:
        """Our name for the Func or the input that one of Halide's buffers holds."""
        return self._inputs.get(name) or self.func(func_of(name))

    def loop(self, node: Node) -> str | None:
        """The innermost loop around a line, such as `blur.yi`."""
        loop = node.loop
        return f"{self.func(loop.func or '')}.{self._var(loop)}" if loop else None

    def definition(self, node: Node) -> Site | None:
        if node.func is None:
            return None
        stage, name = self._stage(node), self.func(node.func)
        spans = (stage.span,) if stage else self._spans.get(node.func) or (None,)
        span = spans[min(node.stage, len(spans) - 1)]
        return Site(span, name, name, not node.is_stage_certain)

    def directive(self, loop: Node) -> Site | None:
        """The last that made or marked the loop. With none, it is its stage's definition."""
        site, stage = self.definition(loop), self._stage(loop)
        loops = (each for branch in _branches(stage) for each in branch.loops)
        span = next((each.span for each in loops if each.name == self._var(loop)), None)
        return site and site._replace(span=span or site.span)

    def of_instruction(self, origin: Origin) -> Site | None:
        node = origin.node
        if origin.controls_loop:
            return self.directive(node)
        site, buffer = self.definition(node), self.buffer(origin)
        if site is None or (buffer and origin.is_store):
            return site
        reads = self._reads.get((site.func or "", node.stage, buffer or ""), set())
        if len(reads) == 1 and node.is_stage_certain:
            return site._replace(span=next(iter(reads)))
        return site._replace(approximate=True)

    def listing(self, statement: LoweredStatement) -> Text:
        """What the program left unnamed is shown under the name that it has in every other view."""
        names = self._compiled.loops | self._params | self._inputs | self._names
        lines = [_MADE_UP.sub(lambda m: names.get(m[0], m[0]), line) for line in statement.lines]
        text = Text(lines, [None] * len(lines))
        for node in statement.nodes:
            text.sites[node.line - 1] = (self.directive if node.loop_name else self.definition)(
                node
            )
        return text

    def _var(self, loop: Node) -> str | None:
        return self._compiled.loops.get(loop.var or "", loop.var)

    def _stage(self, node: Node) -> Definition | None:
        func = self._funcs.get(self.func(node.func or ""))
        return func.stages[min(node.stage, len(func.stages) - 1)] if func else None


def _branches(stage: Definition | None) -> Iterator[Definition]:
    if stage is not None:
        yield stage
        for each in stage.specializations:
            yield from _branches(each.definition)


def _near(node: Node) -> Sequence[Node]:
    """The lines whose loads may be emitted for it: a store's may be in the lets before it."""
    return node.parent.children if node.kind == "store" and node.parent else node.children


def _buffers(node: Node) -> set[str]:
    return node.loads | {node.name}
