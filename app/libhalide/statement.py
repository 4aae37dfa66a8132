"""Reads the statement that Halide prints into a tree, with the Func and stage of each line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal[
    "module", "function", "produce", "consume", "loop", "if", "else", "block",
    "let", "allocate", "free", "store", "other",
]  # fmt: skip

NAME = r"[^\s\[\](),*/%+<>!&|=\"-]+"
_KINDS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("function", re.compile(r"\w+ func (?P<name>\S+) \((?P<body>.*)\) \{$")),
    ("produce", re.compile(r"produce (?P<name>.+) \{$")),
    ("consume", re.compile(r"consume (?P<name>.+) \{$")),
    ("if", re.compile(r"(?:\} else )?if \((?P<body>.*)\) \{$")),
    ("else", re.compile(r"\} else \{$")),
    ("loop", re.compile(r"[\w<>]+ \((?P<name>[^,]+\.s\d+\.[^,]*), (?P<body>.*)\) \{$")),
    ("block", re.compile(r".*\{$")),
    ("let", re.compile(rf"let (?P<name>{NAME}) = (?P<body>.*)")),
    ("allocate", re.compile(r"allocate (?P<name>[^\[]+)\[(?P<body>.*)")),
    ("free", re.compile(r"free (?P<name>.+)")),
    ("store", re.compile(rf"(?P<name>{NAME})\[(?P<body>.*\] = .*)")),
    ("other", re.compile("")),
)
_LOOP_NAME = re.compile(r"(?P<func>[^.]+)\.s(?P<stage>\d+)\.(?P<path>.*)")
_GPU_INDICES = (f"{kind}_id_{axis}" for kind in ("block", "thread") for axis in "xyz")
_ADDED_BY_HALIDE = ("rebased", "$n", "fused", *_GPU_INDICES)  # parts of a loop's name, and no Vars
_LOAD = re.compile(rf"({NAME})\[")
_EXTERN_CALL = re.compile(r"let \S+ = (?!_?halide_)(\w+)\(.*[._]buffer\)$")
_FUNCTION_NAMED = re.compile(r"::([\w$]+)")


@dataclass(eq=False, repr=False)
class Node:
    """A line of the statement. All names are Halide's own."""

    kind: Kind
    line: int  # from 1
    text: str
    name: str = ""  # of the function, Func, loop, variable or buffer
    body: str = ""  # what follows the name: bounds, a condition, a value or a size
    parent: Node | None = None  # for a closure: the line that starts its tasks
    children: list[Node] = field(default_factory=list)
    func: str | None = None  # that is being computed; for an allocation, that is stored
    stage: int = 0
    is_stage_certain: bool = True  # only loops have the stage in their names

    def __repr__(self) -> str:
        return f"<{self.line}: {self.text[:60]}>"

    def walk(self) -> Iterator[Node]:
        """In the order of execution, with each closure where its tasks are started."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    def around(self) -> Iterator[Node]:
        """Itself, then outwards."""
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    @property
    def loop_name(self) -> str | None:
        """Such as `blur.s0.y.yi`, for a loop and for the closure of a parallel one."""
        name = self.name if self.kind == "loop" else ""
        if self.kind == "function" and self.parent is not None and self.parent.kind != "module":
            name = self.body.split(", ")[1]
        return name if _LOOP_NAME.fullmatch(name) else None

    @property
    def var(self) -> str | None:
        """The Var or RVar of a loop."""
        path = (self.loop_name or "").split(".")[2:]
        return next((part for part in reversed(path) if part not in _ADDED_BY_HALIDE), None)

    @property
    def loop(self) -> Node | None:
        """The innermost that it is, or is in."""
        return next((node for node in self.around() if node.loop_name), None)

    @property
    def function(self) -> Node | None:
        return next((node for node in self.around() if node.kind == "function"), None)

    @property
    def holds_func(self) -> bool:
        """Whether a store's or allocation's buffer has a Func's values, and not Halide's notes."""
        func, _, rest = self.name.partition(".")
        return func == self.func and (not rest or rest.isdecimal())

    @property
    def loads(self) -> set[str]:
        """The buffers that its own line reads."""
        return set(_LOAD.findall(self.body))


def func_of(buffer: str) -> str:
    """A Tuple has a buffer for each value, such as `f.0`."""
    return buffer.partition(".")[0]


class LoweredStatement:
    def __init__(self, text: str) -> None:
        self.lines = text.splitlines()
        self.root = Node("module", 0, "")
        self.nodes = list(self._parse())  # by line
        self.functions = {node.name: node for node in self.nodes if node.kind == "function"}
        self.produced = {node.name for node in self.nodes if node.kind == "produce"}
        self._put_closures_in_place()
        self._find_funcs()
        for node in self.nodes:
            if node.kind == "produce":
                _find_stages(node)

    def extern_stages(self) -> dict[str, Node]:
        """The production that calls each extern stage's function."""
        return {
            called[1]: next(each for each in node.around() if each.kind == "produce")
            for node in self.nodes
            if node.func and (called := _EXTERN_CALL.match(node.text))
        }

    def _parse(self) -> Iterator[Node]:
        inside = self.root
        for number, line in enumerate(self.lines, 1):
            text = line.strip()
            if text.startswith("}") and inside.parent is not None:
                inside = inside.parent
            if text in ("", "}"):
                continue
            kind, found = next((k, m) for k, pattern in _KINDS if (m := pattern.match(text)))
            parts = found.groupdict()
            node = Node(kind, number, text, parts.get("name", ""), parts.get("body", ""), inside)
            inside.children.append(node)
            yield node
            if text.endswith("{"):
                inside = node

    def _put_closures_in_place(self) -> None:
        for node in self.nodes:
            for name in _FUNCTION_NAMED.findall(node.text):
                if (closure := self.functions.get(name)) in self.root.children:
                    self.root.children.remove(closure)
                    node.children.append(closure)
                    closure.parent = node

    def _find_funcs(self) -> None:
        for node in self.root.walk():
            if node.parent is not None:
                node.func, node.stage = node.parent.func, node.parent.stage
            if loop := _LOOP_NAME.fullmatch(node.loop_name or ""):
                node.func, node.stage = loop["func"], int(loop["stage"])
            elif node.kind == "produce":
                node.func, node.stage = node.name, 0
            elif node.kind in ("store", "allocate", "free") and func_of(node.name) in self.produced:
                node.stage *= func_of(node.name) == node.func
                node.func = func_of(node.name)


def _find_stages(production: Node) -> None:
    """For stores whose loops were all unrolled, vectorized or fused with another Func's.

    Stages run in order, and only an update can read its own Func.
    """
    func = production.name
    stores = [node for node in production.walk() if node.kind == "store" and node.func == func]
    named = [_stage_by_loops(store, production) for store in stores]
    stage, previous = 0, None
    for index, (store, known) in enumerate(zip(stores, named, strict=True)):
        if known is None:
            is_update = func in map(func_of, store.loads)
            follows_loop = previous is not None
            store.stage = stage = max(stage + (follows_loop and is_update), int(is_update))
            later = next((each for each in named[index:] if each is not None), None)
            store.is_stage_certain = stage in (0, later)
        else:
            store.stage = stage = known
        previous = known


def _stage_by_loops(store: Node, production: Node) -> int | None:
    for node in store.around():
        if node is production:
            break
        if node.loop_name and node.func == store.func:
            return node.stage
    return None
