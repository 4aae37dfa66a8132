"""The Halide targets that a library is built for."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..engine.runtime.isa import Isa, host_isa, isa_named
from ..halide.api.ahead_of_time import spelled
from ..halide.expressions.target import Target

# With any other feature, Halide's code would do something that ours does not.
_OF_THE_CPU = ("sse", "avx", "fma", "f16c", "arm_", "armv", "tune_")
_OF_THE_FUNCTION = frozenset(
    {"no_runtime", "user_context", "no_asserts", "no_bounds_query", "strict_float", "large_buffers"}
)
_MACHINES = {"x86-64-linux": "x86_64", "arm-64-linux": "aarch64"}


class Level(NamedTuple):
    """One target. A library chooses among its levels as it runs."""

    target: str  # "host" is left for Halide to spell out
    name: str
    machine: str  # as `uname -m` has it
    isa: Isa

    def has(self, feature: str) -> bool:
        return feature in self.name.split("-")

    @property
    def tuned_for(self) -> str:
        """LLVM's name for a processor, or nothing."""
        words = (word for word in self.name.split("-") if word.startswith("tune_"))
        return next(words, "").removeprefix("tune_").replace("_", "-")

    @property
    def is_native(self) -> bool:
        return self.machine == platform.machine()

    @property
    def runs_here(self) -> bool:
        return self.is_native and self.isa.features <= host_isa().features


def levels_of(texts: Sequence[str]) -> list[Level]:
    """The one that asks most of the CPU comes first."""
    distinct = {level.name: level for level in (_level(Target(each.strip())) for each in texts)}
    levels = sorted(distinct.values(), key=lambda level: -len(level.isa.features))
    first = levels[0]
    for each in levels:
        if each.machine != first.machine or any(
            each.has(word) != first.has(word) for word in _OF_THE_FUNCTION
        ):
            raise LanescopeError(
                f"one library cannot be for both {first.name} and {each.name}",
                remedy="Its targets may differ only in the CPU's features.",
            )
    return levels


def shared_target(levels: Sequence[Level]) -> str:
    """What all of them have, which is all that Halide's runtime may use."""
    words = (word for word in levels[0].name.split("-") if word not in _OF_THE_FUNCTION)
    return "-".join(word for word in words if all(level.has(word) for level in levels))


def _level(target: Target) -> Level:
    name = target.to_string()
    words = name.split("-")
    if (machine := _MACHINES.get("-".join(words[:3]))) is None:
        raise LanescopeError(
            f"a library cannot be built for {name}",
            remedy=f"Pass --target with {' or '.join(_MACHINES)}, and any features.",
        )
    for word in words[3:]:
        if word not in _OF_THE_FUNCTION and not word.startswith(_OF_THE_CPU):
            raise LanescopeError(
                f"a library cannot be built with the target feature {word}",
                remedy="Pass --target without it.",
            )
    return Level(spelled(target), name, machine, isa_named(frozenset(words)))
