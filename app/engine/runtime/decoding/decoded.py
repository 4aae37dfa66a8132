"""What may be asked of one instruction."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from typing import Literal

# Of those that a vector may have to be taken apart for.
ScalarWork = Literal["division", "high product", "conversion", "bit count"]


class Flow(enum.Enum):
    NEXT = enum.auto()
    BRANCH = enum.auto()  # conditional
    JUMP = enum.auto()
    CALL = enum.auto()
    OTHER = enum.auto()  # a return, a trap, or a jump through a register


class Decoded(ABC):
    """All but `ip`, `size` and `flow` is worked out when it is asked for."""

    __slots__ = ("flow", "ip", "size")
    ip: int
    size: int
    flow: Flow

    @property
    @abstractmethod
    def target(self) -> int | None:
        """The address that it names, relative to its own, before linking."""

    @abstractmethod
    def text(self, target: str | None) -> str:
        """With a label or a symbol in place of the address that it names."""

    @property
    @abstractmethod
    def form(self) -> int:
        """What stays the same under any allocation of registers, within one process."""

    @property
    @abstractmethod
    def is_padding(self) -> bool: ...

    @property
    @abstractmethod
    def memory_bytes(self) -> int:
        """Of each access, or 0 where it has none. A gather's are those of one element."""

    @property
    @abstractmethod
    def is_masked_access(self) -> bool:
        """A load or store under a mask that costs more than a plain one."""

    @property
    @abstractmethod
    def is_lane_move(self) -> bool:
        """It takes a vector apart, or puts one together."""

    @property
    @abstractmethod
    def is_arithmetic(self) -> bool:
        """On floats, or a division: what is surely not there to make an address."""

    @property
    @abstractmethod
    def scalar_work(self) -> ScalarWork | None: ...

    @property
    @abstractmethod
    def vector_slots(self) -> tuple[tuple[int, ...], bool] | None:
        """For a plain move of vector registers to or from the frame: where, and if it stores."""
