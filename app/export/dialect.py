"""What a whole program needs beyond the syntax of its statements."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from ..engine.ir.pipeline import Shape
from ..engine.ir.types import Type
from ..schedule.syntax import Syntax


class BufferSpec(NamedTuple):
    identifier: str  # also names its data file
    type: Type
    shape: Shape


@dataclass
class ProgramParts:
    """The parts that a dialect puts together into a program."""

    name: str
    body: list[str]  # statements that leave the result in `pipeline`
    inputs: list[BufferSpec]
    outputs: list[BufferSpec]
    params: list[str]
    features: list[str]  # members of Halide's enum of target features


class Dialect(Syntax):
    @abstractmethod
    def parameter(self, name: str, kind: Type, label: str, value: str) -> list[str]: ...

    @abstractmethod
    def pipeline(self, outputs: str) -> str: ...

    @abstractmethod
    def tuple(self, items: list[str]) -> str: ...

    @abstractmethod
    def range(self, low: str, extent: str) -> str: ...

    @abstractmethod
    def program(self, written: ProgramParts) -> str: ...
