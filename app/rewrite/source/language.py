"""What the writer needs to know of a language. Python and C++ each implement it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...base.errors import LanescopeError
from ...base.source import Span
from ...engine.ir.types import Type
from ...halide.funcs.function import Function
from ...programs.capture import Capture
from ...schedule.directive import LoopArg
from ...schedule.syntax import Syntax
from ..captured import CapturedPipeline
from ..changes import ScheduleChange
from .places import InsertionPoint
from .statements import SourceFile, SourceStatement, Splice

if TYPE_CHECKING:
    from .wording import Wording

FINDER = "funcs_named"  # the function, added to the user's file, that finds a Func by its name
REDUCTIONS = ("sum", "saturating_sum", "product", "minimum", "maximum", "argmin", "argmax")
# The one comment that is written, and that goes again with its lines.
EMPTY_BRANCH = "A branch with no directives: Halide compiles the same loops for known bounds."


class SourceLanguage(ABC):
    empty_block: str  # what stands for the last statement of a block that needs one
    reserved: frozenset[str]  # names that a new variable must not hide

    def __init__(self, capture: Capture, pipeline: CapturedPipeline) -> None:
        self.capture, self.pipeline = capture, pipeline
        self._sources: dict[str, SourceFile] = {}

    def source(self, file: str) -> SourceFile:
        if file not in self._sources:
            if file not in self.capture.sources:
                raise LanescopeError(f"{file} is not one of the program's own files")
            self._sources[file] = self.parse(file, self.capture.sources[file])
        return self._sources[file]

    @staticmethod
    @abstractmethod
    def parse(file: str, text: str) -> SourceFile: ...

    @abstractmethod
    def places(self) -> list[InsertionPoint]:
        """Where lines could go, the latest in the program's run first."""

    @abstractmethod
    def syntax(self, place: InsertionPoint, taken: set[str]) -> tuple[Syntax, str]:
        """And the line, if any, without which Halide's names cannot be used there."""

    @abstractmethod
    def has_name(self, function: Function) -> bool:
        """Whether Halide knows it by a name that the program chose."""

    def has_namesakes(self, loop: LoopArg) -> bool:
        """Whether different variables are shown under its name."""
        return False

    def out_of_scope(self, place: InsertionPoint) -> set[str]:
        """The file's identifiers that a new variable there may have all the same."""
        return set()

    @abstractmethod
    def can_redeclare(self, loop: LoopArg) -> bool:
        """Whether a new variable of its name is the same loop."""

    @abstractmethod
    def declaration(self, syntax: Syntax, kind: str, loops: Sequence[tuple[str, str]]) -> str:
        """Of Vars or RVars, each with an identifier and a string."""

    @abstractmethod
    def negated(self, test: str) -> str: ...

    @abstractmethod
    def conditional(self, tests: Sequence[str], lines: Sequence[str], step: str) -> list[str]:
        """The lines, to run where all the tests hold. `step` is one level of indentation."""

    @abstractmethod
    def needs_statement(self, block: Sequence[SourceStatement]) -> bool: ...

    @abstractmethod
    def declared_by(self, code: str) -> list[str]:
        """The variables of a statement that only declares loops."""

    @abstractmethod
    def finder(self, source: SourceFile, place: InsertionPoint) -> list[Splice]:
        """The definition of `FINDER`."""

    @abstractmethod
    def lookup(
        self, wording: Wording, variables: Sequence[str | None], name: str, consumer: str
    ) -> list[str]:
        """Assigns the Funcs of that name, and fails unless there is one for each variable."""

    def origin(self, function: Function) -> Span:
        """Where an unnamed Func can be given a name, with all the others that are made there."""
        return function.created_at

    @abstractmethod
    def naming(self, span: Span, name: str) -> Splice | None:
        """Names the Funcs of that origin."""

    def passing_in(
        self, function: Function, place: InsertionPoint, variable: str
    ) -> list[Splice] | None:
        """Edits of the place's file after which an inline reduction's Func is that variable."""
        return None

    def finished(self, line: str, place: InsertionPoint) -> str:
        """A printed line, mended for what the variables there really are."""
        return line

    @abstractmethod
    def vector_width(
        self, syntax: Syntax, place: InsertionPoint, variable: str, type: Type
    ) -> str: ...

    @abstractmethod
    def check(self, texts: dict[str, str], wording: Wording | None, change: ScheduleChange) -> None:
        """Raises an error unless the new text says what the change does. It runs no program."""
