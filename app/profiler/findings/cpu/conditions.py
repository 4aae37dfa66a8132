"""What the timed runs met that no schedule decides: shared cores, a shared cache, new pages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..limits import Bandwidth


class Slowdown(NamedTuple):
    """How many times slower than at its best a core was."""

    dispatch: float = 1.0  # which any other hyperthread takes half of
    units: float = 1.0  # which only one that uses the same units does

    def of(self, issuing: float, dispatching: float) -> float:
        """The cycles for instructions that take `issuing`, and no fewer than `dispatching`."""
        return max(issuing * self.units, dispatching * self.dispatch)


class Paging(NamedTuple):
    """The page faults of one run."""

    faults: int
    seconds: float  # of one thread


@dataclass(frozen=True)
class Conditions:
    alone: Slowdown = field(default_factory=Slowdown)
    together: Slowdown = field(default_factory=Slowdown)  # with all the run's threads at work
    # One thread's, for data that was last used a whole run ago. Others may have evicted it since.
    bandwidth: Bandwidth | None = None
    paging: Mapping[str, Paging] = field(default_factory=dict)  # by Func

    @property
    def contention(self) -> float:
        return max(*self.alone, *self.together)
