"""The buffers of a call, as the engine sees them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ir.pipeline import Shape
from ..ir.types import Type


@dataclass(eq=False, slots=True)
class HostArray:
    """Made once for each Buffer and shape, so that a repeated call costs little."""

    type: Type
    shape: Shape
    address: int  # of the element at the minimum coordinates
    data: np.ndarray  # the same memory with its axes reversed; keeps it alive
    device: Any = None  # the copy on an OpenCL device, if there is one
