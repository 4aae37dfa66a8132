"""What a target makes of a call, and what it runs that on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..engine.runtime import residency
from .calls import Call
from .target_table import Processor

POISON_BYTE = 0x5A


@dataclass(frozen=True)
class Hardware:
    kind: Processor
    description: str  # times compare only where this is equal
    cores: int = 1
    vector_bytes: int = 32
    group_size: int = 1024  # the most threads in a GPU's block
    local_bytes: int = 48 << 10  # of a GPU's block, or of an NPU core's buffer
    timing: Literal["on the cores", "on a device", "simulated"] = "on the cores"
    vector_registers: int = 16
    knows_sizes: bool = True  # its compiler makes code for the shapes of one call


class Executable(ABC):
    """The code for one call. It writes that call's own arrays, so usually those of a `Replay`."""

    def __init__(self, call: Call, compile_seconds: float) -> None:
        self.call, self.compile_seconds = call, compile_seconds

    @abstractmethod
    def run(self) -> float:
        """Runs once, and returns the seconds: measured, or those of a model."""

    @property
    def first_run_slack(self) -> float:
        """Seconds that the first run may spend on other things, such as uploads and new pages."""
        return 0.0

    def steadied(self) -> AbstractContextManager[object]:
        """Held during timed runs that follow a first one."""
        return nullcontext()

    def outputs(self) -> list[np.ndarray]:
        """As the last run left them. They are not copies."""
        outputs = [array.data for array in self.call.outputs]
        for output in outputs:
            residency.before_host_read(output)
        return outputs

    def poison_outputs(self) -> None:
        """So that a point that the next run misses cannot keep the right value from before."""
        for array in self.call.outputs:
            words = array.data.view(f"u{array.data.itemsize}")
            words.fill(int.from_bytes([POISON_BYTE] * words.itemsize))

    def release(self) -> None:  # noqa: B027
        """Frees its working memory. A later run allocates that again."""
