"""A private copy of a call, which can run any number of times without the script noticing."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ..engine.runtime import residency
from ..engine.runtime.arrays import HostArray
from .calls import Call
from .memory import blocks_of, piece

MAX_IMAGE_BYTES = 32 << 20  # a larger one is thinned
MAX_IMAGES_BYTES = 128 << 20  # of one recording; outputs come first


class Replay:
    """Make it from a kept call, or before the call runs. It takes memory only once it is used.

    The buffers that a run writes are its own. It shares the other inputs with the kept call.
    """

    def __init__(self, call: Call) -> None:
        self.kept = call.kept()
        self._inputs = len(call.signature.inputs)

    @property
    def call(self) -> Call:
        return self._copy[0]

    @cached_property
    def _copy(self) -> tuple[Call, list[tuple[np.ndarray, np.ndarray]]]:
        """The call, and each part of it that a run overwrites, with what that held."""
        originals, parts = self.kept.arrays, self.kept.parts()
        arrays, restores = list(originals), []
        for block in blocks_of(originals):
            if max(block.views) >= self._inputs:
                for index, array in block.allocate().items():
                    arrays[index] = array
                    if (part := parts[index]) is not None:
                        restores.append((piece(array, part), piece(originals[index], part)))
                        np.copyto(*restores[-1])
        return self.kept.with_arrays(arrays), restores

    @property
    def needs_reset(self) -> bool:
        """Whether a run changes what the next one reads."""
        return bool(self._copy[1])

    def reset(self) -> None:
        """Puts back what a run updates in place. Call it before each run."""
        for memory, original in self._copy[1]:
            residency.before_host_write(memory)
            np.copyto(memory, original)

    def digest(self) -> str:
        """Of the outputs as the last run left them."""
        return digest_of(self._fetched(self.call.arrays[self._inputs :]))

    def images(self) -> dict[str, np.ndarray]:
        """Copies of the outputs as the last run left them, and of what is read of the inputs."""
        names = self.kept.signature.inputs + self.kept.signature.outputs
        arrays, inputs = self.call.arrays, self._inputs
        kept: dict[str, np.ndarray] = {}
        keep_images(kept, zip(names[inputs:], self._fetched(arrays[inputs:]), strict=True))
        self.reset()
        self._fetched(arrays[:inputs])
        read = zip(names[:inputs], arrays, self.kept.parts(), strict=False)
        keep_images(kept, [(name, piece(a, part)) for name, a, part in read if part is not None])
        return kept

    @staticmethod
    def _fetched(arrays: Iterable[HostArray]) -> list[np.ndarray]:
        views = [array.data for array in arrays]
        for view in views:
            residency.before_host_read(view)
        return views


def digest_of(outputs: Iterable[np.ndarray]) -> str:
    """Equal where types, extents and values are, whatever the layout in memory."""
    digest = hashlib.sha256()
    for output in outputs:
        digest.update(f"{output.dtype.name}{output.shape}".encode())
        digest.update(np.ascontiguousarray(output).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]


def keep_images(kept: dict[str, np.ndarray], named: Iterable[tuple[str, np.ndarray]]) -> None:
    """Adds copies while there is room. The name of one that had to be thinned says so."""
    for name, data in named:
        view, step = thinned(data)
        label = name if step == 1 else f"{name} (1 pixel in {step} each way)"
        while label in kept:
            label += "'"
        if sum(image.nbytes for image in kept.values()) + view.nbytes <= MAX_IMAGES_BYTES:
            kept[label] = view.copy()


def thinned(data: np.ndarray) -> tuple[np.ndarray, int]:
    """Every nth point along the two longest axes, and n."""
    if data.nbytes <= MAX_IMAGE_BYTES:
        return data, 1
    longest = np.argsort(data.shape)[-2:]
    step = math.ceil((data.nbytes / MAX_IMAGE_BYTES) ** (1 / len(longest)))
    every = [slice(None, None, step if axis in longest else 1) for axis in range(data.ndim)]
    return data[tuple(every)], step
