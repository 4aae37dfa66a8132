"""What a target implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar

from ...base.errors import LanescopeError
from ..calls import Call
from ..options import Options
from ..recording import Recording

if TYPE_CHECKING:
    pass


class Recorder(ABC):
    """Gathers one recording: one pipeline at one set of shapes."""

    @abstractmethod
    def take(self, call: Call) -> None:
        """Runs one of the script's own calls, the first included, with its results and prints."""

    @abstractmethod
    def finish(self) -> Recording:
        """Called once, after the script: makes any further runs, on a `Replay`."""

    def request(self, what: str, **arguments: Any) -> Any:
        """Gives more after `finish`, such as another window of a simulation. It must pickle."""
        raise LanescopeError(f"this target cannot give {what!r}")


class Target(ABC):
    """Lives as long as one profile. Check the variant and the settings in `__init__`."""

    features: frozenset[str] = frozenset()  # added to `get_jit_target_from_environment()`
    uses_real_halide: ClassVar[bool] = False  # so `import halide` is left alone
    known_settings: ClassVar[tuple[str, ...]] = ()  # the keys that `Options.settings` may hold

    def __init__(self, variant: str, options: Options) -> None:
        self.variant, self.options = variant, options

    @classmethod
    def variants(cls) -> list[str]:
        """What may follow the colon, for a menu."""
        return []

    def attached(self) -> AbstractContextManager[object]:
        """Held while the script runs, for a target that has to patch something."""
        return nullcontext()

    def identify(self, call: Call) -> Hashable:
        """Calls with equal keys add up to one recording."""
        return call.launcher, call.shapes

    @abstractmethod
    def recorder(self, call: Call) -> Recorder:
        """A recorder for this call and those like it. `take(call)` follows."""

    def other_recordings(self) -> list[Recording]:
        """Called after the script: what `attached` gathered from calls that no Launcher saw."""
        return []
