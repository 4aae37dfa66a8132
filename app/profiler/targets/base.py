"""What a target implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

from ...engine.runtime.opencl import GPU_FEATURES
from ..calls import Call
from ..executable import Executable, Hardware
from ..options import Options
from ..recorders import Recorder
from ..recording import Addendum
from ..target_table import traits_of


class Target(ABC):
    """Lives as long as one profile. Check the variant and the settings in `__init__`."""

    features: frozenset[str] = frozenset()  # added to `get_jit_target_from_environment()`
    known_settings: ClassVar[tuple[str, ...]] = ()  # the keys that `Options.settings` may hold

    def __init__(self, variant: str, options: Options) -> None:
        self.variant, self.options = variant, options
        self.traits = traits_of(options.target)

    @classmethod
    def variants(cls) -> list[str]:
        """What may follow the colon, for a menu."""
        return []

    def adapted(self, call: Call) -> Call:
        """The call as a program would make it that asked for this target, and for no other GPU."""
        features = call.features - GPU_FEATURES | self.features
        return call if features == call.features else call.with_features(features)

    def variables(self) -> dict[str, str]:
        """For the environment of a program, so that Halide itself follows this target."""
        return {}

    def warm_up(self) -> list[int]:
        """Loads what every compile needs, for forks of this process. It starts no threads.

        Gives the process groups that compile on its behalf, which a timing may have to stop.
        """
        return []

    def prepare(self, call: Call) -> None:  # noqa: B027
        """Before a call is copied. Compiling it now saves working out twice what it reads."""

    @abstractmethod
    def compile(self, call: Call) -> Executable: ...

    def compiling(self, call: Call) -> AbstractContextManager[Callable[[float], bool]]:
        """Where another process compiles, it starts now, for a `compile` inside the block.

        Gives a function that waits up to so many seconds, and says whether that has ended.
        """
        return nullcontext(lambda seconds: True)

    def addendum(self, call: Call) -> Addendum | None:
        """What a quick recording of the call leaves out, to answer sooner."""
        return None

    @abstractmethod
    def hardware(self, call: Call) -> Hardware:
        """What the call would run on."""

    @abstractmethod
    def recorder(self, call: Call) -> Recorder:
        """A recorder for this call and those like it. `take(call)` follows."""
