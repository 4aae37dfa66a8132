"""Where a program was, and what its variables held, when it defined or scheduled each Func."""

from __future__ import annotations

from typing import Literal, NamedTuple

from .source import Span


class Meaning(NamedTuple):
    """What a variable holds. An argument is a Param or an input; the module is Halide's."""

    kind: Literal["func", "var", "rvar", "argument", "module"]
    name: str


class FrameNote(NamedTuple):
    """One call of one of the program's functions, at one moment."""

    file: str
    line: int
    offset: int  # of the instruction, which tells two calls on one line apart
    names: dict[str, Meaning]  # by source text, such as `levels[2]`
    is_module: bool  # it is no function, so its variables are globals


class Edit(NamedTuple):
    """A definition or a directive, or else the compiling of a pipeline with this first output."""

    order: int
    func: str
    origin: Span  # where the Func was made
    is_compiled: bool
    stack: tuple[FrameNote, ...]  # the outermost first
