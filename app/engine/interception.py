"""The seam through which a profile takes over calls, although the engine knows no profiler."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from .ir.pipeline import Scalar
    from .launcher import Launcher
    from .runtime.arrays import HostArray


class Interceptor(Protocol):
    @property
    def features(self) -> frozenset[str]:
        """Tokens to add to the target that a script gets from its environment."""

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        """Stands in for `Launcher.run`, with the same results."""


active: Interceptor | None = None
# Gives what takes the calls that ask for Halide's Profile feature. The package sets it.
for_profile_feature: Callable[[], Interceptor] | None = None


@contextmanager
def intercepting(interceptor: Interceptor | None) -> Iterator[None]:
    """Hands the calls of every thread to `interceptor`; None lets them run plainly."""
    global active
    former, active = active, interceptor
    try:
        yield
    finally:
        active = former


def target_features() -> frozenset[str]:
    """What the active profile adds to `get_jit_target_from_environment()`, such as "opencl"."""
    return active.features if active else frozenset()
