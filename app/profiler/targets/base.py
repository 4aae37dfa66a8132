"""What a target implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ...base.errors import LanescopeError
from ...engine.ir.pipeline import PipelineDef, Scalar, Shape
from ...engine.runtime.arrays import HostArray
from ..options import Options
from ..recording import Recording

if TYPE_CHECKING:
    from ...engine.runtime.launcher import Launcher


class Call(NamedTuple):
    """One `realize`. The arrays follow `pipeline.images`, the values `pipeline.params`."""

    launcher: Launcher
    arrays: Sequence[HostArray]
    values: Sequence[Scalar]

    @property
    def pipeline(self) -> PipelineDef:
        return self.launcher.pipeline

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple([array.shape for array in self.arrays])

    def facts(self) -> dict[str, str]:
        """Its shapes and Params, for `Recording.facts`."""
        shapes = (
            f"{image.name} {array.type}[{', '.join(str(dim.extent) for dim in array.shape)}]"
            for image, array in zip(self.pipeline.images, self.arrays, strict=True)
        )
        params = zip(self.pipeline.params, self.values, strict=True)
        facts = {"shapes": ", ".join(shapes)}
        if self.values:
            facts["params"] = ", ".join(f"{param.name} = {value}" for param, value in params)
        return facts

    def run_plainly(self) -> None:
        """Runs it as if no profile were active."""
        self.launcher.run_plainly(self.arrays, self.values)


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
