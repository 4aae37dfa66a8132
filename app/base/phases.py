"""Marks what a program's thread is doing, for the timeline of the whole program.

With no profile listening, a mark costs one test.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, Protocol

from .source import Span

Category = Literal["define", "compile", "call", "launch", "copy", "wait", "script", "profiling"]


class Phase(NamedTuple):
    category: Category
    name: str = ""
    span: Span | None = None  # None: the program's line that is running
    subject: Hashable = None  # what leads a call to its recording


DEFINING, SCRIPT, PROFILING = Phase("define"), Phase("script"), Phase("profiling")
COPYING, FETCHING = Phase("copy", "Copying a Buffer"), Phase("copy", "Copying from the device")
ASIDE = Phase("profiling", "aside")  # all inside it is ours too, whatever its marks say


class Cause(NamedTuple):
    """Why a pipeline that had code was compiled again."""

    kind: Literal["param", "size", "position", "target", "cache"]
    name: str = ""  # of the Param or the buffer


class Listener(Protocol):
    def enter(self, phase: Phase) -> None: ...

    def leave(self, count: int = 1) -> None: ...

    def leave_compile(self, built: object, causes: Sequence[Cause], count: int) -> None: ...

    def touch(self) -> None: ...


listener: Listener | None = None


class during:
    """A phase lasts for the block, less the phases inside it. A class, as calls pass through it."""

    __slots__ = ("_listener", "_phase")

    def __init__(self, phase: Phase) -> None:
        self._phase, self._listener = phase, listener

    def __enter__(self) -> None:
        if self._listener:
            self._listener.enter(self._phase)

    def __exit__(self, *_: object) -> None:
        if self._listener:
            self._listener.leave()


@contextmanager
def compiling(
    built: object, name: str, causes: Sequence[Cause] = (), makes_code: bool = True
) -> Iterator[None]:
    """`built` stands for one build of a pipeline, which may be compiled in several steps."""
    if (told := listener) is None:
        yield
        return
    told.enter(Phase("compile", name))
    try:
        yield
    finally:
        told.leave_compile(built, causes, int(makes_code))


def defining() -> None:
    """A step of a definition, too short to time. The time between close steps counts."""
    if listener:
        listener.touch()


@contextmanager
def reporting_to(new: Listener | None) -> Iterator[None]:
    global listener
    with during(ASIDE):  # to a profile around this one
        former, listener = listener, new
        try:
            yield
        finally:
            listener = former
