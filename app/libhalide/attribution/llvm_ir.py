"""Finds the line of the statement behind each instruction of Halide's unoptimised LLVM IR.

Halide numbers and names the blocks that open a loop or a production, such as `3_for_f.s0.x` and
`2_produce_f`. Between those, it emits one store after another, each preceded by its operands.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..statement import LoweredStatement, Node

_VALUE = r'%(?:"[^"]*"|[-\w.$]+)'
_LABEL = re.compile(r'("[^"]*"|[-\w.$]+):')
_DEFINE = re.compile(r'define [^@]*@"?([^"(]+)"?\(')
_MARKER = re.compile(r'"?(\d+)_(for|end_for|produce|consume)_([^"]*)')
_INSTRUCTION = re.compile(rf"  (?:({_VALUE}) = )?(?:tail )?(\w+)(.*)")
_OPERAND, _TARGET = re.compile(_VALUE), re.compile(rf"label ({_VALUE})")
_CALLEE = re.compile(r"call [^@]*@(\w+)\(")
_TBAA = re.compile(r"!tbaa !(\d+)")
_METADATA = re.compile(r'^!(\d+) = !\{(?:!"([^"]*)")?(?:(?:, )?!(\d+))?', re.MULTILINE)
_STORES = re.compile(
    r"  (?:store |.*@llvm\.(?:masked|vp)\.(?:store|scatter)|.*= (?:atomicrmw|cmpxchg))"
)
_MOVES_LANES = ("shufflevector", "insertelement", "extractelement")
_LOOP_CONTROL = 3  # instructions that end a loop: add, compare and branch


class Origin(NamedTuple):
    """Where an instruction comes from."""

    node: Node  # a store if it helps to compute one; else the loop, production or function
    buffer: str | None = None  # that it loads or stores, addresses, or moves the lanes of
    is_store: bool = False  # it does so for the store, and not for a load
    controls_loop: bool = False


@dataclass(eq=False)
class _Instruction:
    line: int  # index into `LlvmIr.lines`
    result: str | None
    opcode: str
    operands: list[str]
    buffer: str | None
    is_store: bool
    callee: str


@dataclass(eq=False)
class _Block:
    label: str
    instructions: list[_Instruction] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)


def buffers_by_tag(module: str) -> dict[str, str]:
    """The buffer for the number of each `!tbaa` tag that names one."""
    entries = {number: (name, parent) for number, name, parent in _METADATA.findall(module)}
    buffers = {}
    for tag in entries:
        name, parent = entries[tag]
        while parent in entries and entries[parent][0] != "Halide buffer":
            name, parent = entries[parent]
        if parent in entries:
            buffers[tag] = name
    return buffers


def buffer_tagged(text: str, buffers: Mapping[str, str]) -> str | None:
    named = {buffers.get(tag) for tag in _TBAA.findall(text)}
    return named.pop() if len(named) == 1 else None


def context_of(node: Node) -> Node:
    """The innermost loop, production or function that it is, or is in."""
    return next(each for each in node.around() if each.kind in ("loop", "produce", "function"))


class LlvmIr:
    def __init__(self, module: str, statement: LoweredStatement) -> None:
        self.lines = module.split("\n")
        self.origins: dict[int, Origin] = {}  # by index into `lines`
        self.functions: dict[str, range] = {}  # the pipeline's own, and their lines
        self._buffers = buffers_by_tag(module)
        self._stores: dict[Node, list[Node]] = defaultdict(list)
        for node in statement.nodes:
            if node.kind == "store":
                self._stores[context_of(node)].append(node)
        self._extern_stages = statement.extern_stages()
        bodies = dict(self._parse(statement))
        self._marked = _marked_nodes([b.label for f in bodies.values() for b in f], statement)
        for name, blocks in bodies.items():
            self._trace(statement.functions[name], _in_program_order(blocks))

    def context_at(self, label: str) -> Node | None:
        """Where a block of this name begins, also after LLVM has added to the name."""
        if (marker := _MARKER.match(label)) is None:
            return None
        node = self._marked.get((int(marker[1]), marker[2].removeprefix("end_")))
        is_outside = marker[2] in ("end_for", "consume") or ".preheader" in marker[3]
        return node and context_of(node.parent if is_outside and node.parent else node)

    def _parse(self, statement: LoweredStatement) -> Iterator[tuple[str, list[_Block]]]:
        name, first = None, 0
        blocks: list[_Block] = []
        for index, line in enumerate(self.lines):
            if name is None:
                if (found := _DEFINE.match(line)) and found[1] in statement.functions:
                    name, first, blocks = found[1], index, []
            elif line == "}":
                self.functions[name] = range(first, index + 1)
                yield name, blocks
                name = None
            elif label := _LABEL.match(line):
                blocks.append(_Block(label[1]))
            elif line:
                blocks[-1].successors += [each[1:] for each in _TARGET.findall(line)]
                if found := _INSTRUCTION.match(line):
                    buffer = buffer_tagged(line, self._buffers)
                    is_store = buffer is not None and _STORES.match(line) is not None
                    callee = called[1] if (called := _CALLEE.search(line)) else ""
                    operands = _OPERAND.findall(found[3])
                    blocks[-1].instructions.append(
                        _Instruction(index, found[1], found[2], operands, buffer, is_store, callee)
                    )

    def _trace(self, function: Node, blocks: list[_Block]) -> None:
        contexts: dict[str, Node] = {}  # a block with no number is where all its ways in meet
        stores: dict[Node, list[_Instruction]] = defaultdict(list)
        for block in blocks:
            context = self.context_at(block.label) or contexts.get(block.label, function)
            stores[context] += [each for each in block.instructions if each.is_store]
            for label in block.successors:
                contexts[label] = _common(contexts.get(label, context), context)
        written: dict[_Instruction, Node] = {}
        for context, emitted in stores.items():
            written |= _pair_stores(emitted, self._stores[context])
        served = _buffers_served([each for block in blocks for each in block.instructions])
        seen: dict[str, Node | None] = {}
        for block in blocks:
            seen[block.label] = self.context_at(block.label)
            node = context = self.context_at(block.label) or contexts.get(block.label, function)
            closed = next((seen[label] for label in block.successors if label in seen), None)
            for from_end, each in enumerate(reversed(block.instructions)):
                node = written.get(each, node)
                if (
                    each.callee in self._extern_stages and context.kind != "produce"
                ):  # a bounds query
                    self.origins[each.line] = Origin(self._extern_stages[each.callee])
                elif (
                    closed
                    and closed.kind == "loop"
                    and from_end < _LOOP_CONTROL
                    and node is context
                ):
                    self.origins[each.line] = Origin(closed, controls_loop=True)
                else:
                    self.origins[each.line] = Origin(node, *served.get(each, (None, False)))


def _marked_nodes(
    labels: Sequence[str], statement: LoweredStatement
) -> dict[tuple[int, str], Node]:
    """Halide counts loops, and productions with consumptions, in the statement's order."""
    markers = sorted((int(m[1]), m[2], m[3]) for m in map(_MARKER.match, labels) if m)
    marked = {}
    for word, kind in (("for", "loop"), ("produce", "produce"), ("consume", "consume")):
        nodes = (node for node in statement.nodes if node.kind == kind)
        for number, said, name in markers:
            if said == word and (node := next((n for n in nodes if n.name == name), None)):
                marked[number, word] = node
    return marked


def _in_program_order(blocks: list[_Block]) -> list[_Block]:
    """Reverse postorder, with the first of two branches first."""
    unseen = {block.label: block for block in blocks[1:]}
    finished, path = [], [(blocks[0], list(blocks[0].successors))]
    while path:
        successors = path[-1][1]
        if not successors:
            finished.append(path.pop()[0])
        elif following := unseen.pop(successors.pop(), None):
            path.append((following, list(following.successors)))
    return finished[::-1]


def _common(first: Node, second: Node) -> Node:
    around = set(first.around())
    return context_of(next(node for node in second.around() if node in around))


def _pair_stores(emitted: list[_Instruction], stores: list[Node]) -> dict[_Instruction, Node]:
    """One line of the statement may become several stores, such as one for each vector lane."""
    groups = [(emitted, stores)]
    names = {each.buffer for each in emitted}
    if names == {node.name for node in stores}:  # unless a buffer took over another's stack space
        groups = [
            ([e for e in emitted if e.buffer == name], [n for n in stores if n.name == name])
            for name in names
        ]
    return {
        each: nodes[index * len(nodes) // len(instructions)]
        for instructions, nodes in groups
        for index, each in enumerate(instructions if nodes else ())
    }


def _buffers_served(instructions: list[_Instruction]) -> dict[_Instruction, tuple[str, bool]]:
    """Each access, the shuffles of its lanes, and the arithmetic that only its address needs."""
    served = {each: (each.buffer, each.is_store) for each in instructions if each.buffer}
    made = {each.result: each for each in instructions if each.result}
    for each in instructions:
        if each.opcode in _MOVES_LANES:
            sources = {served.get(made[name]) for name in each.operands if name in made}
            if len(sources) == 1 and (source := sources.pop()):
                served[each] = source
    purposes: dict[str | None, set[tuple[str, bool] | None]] = defaultdict(set)  # of its users
    values: set[str | None] = set()  # that are stored, perhaps after a shuffle
    for each in reversed(instructions):
        is_value, wanted = each.result in values, purposes[each.result]
        if is_value and each.opcode not in _MOVES_LANES:
            wanted = {None}
        purpose = next(iter(wanted)) if len(wanted) == 1 else None
        if purpose and each not in served and each.opcode not in ("load", "phi"):
            served[each] = purpose
        for name in each.operands:
            purposes[name].add(served.get(each))
        if each.is_store or (is_value and each.opcode in _MOVES_LANES):
            values.update(each.operands[:-1] if each.is_store else each.operands)
    return served
