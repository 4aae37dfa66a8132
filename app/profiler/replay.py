"""A private copy of a call, which can run any number of times without the script noticing."""

from __future__ import annotations

import ctypes
import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..engine.ir.expr import Op, postorder
from ..engine.ir.pipeline import PipelineDef
from ..engine.lower.machine import PAGE
from ..engine.runtime import residency
from ..engine.runtime.arrays import HostArray
from .targets.base import Call

MAX_IMAGE_BYTES = 32 << 20  # a larger one is thinned
MAX_IMAGES_BYTES = 128 << 20  # of one recording; outputs come first


@dataclass
class _Region:
    """The addresses [low, high), and the buffers that lie in them."""

    low: int
    high: int
    members: list[int]


class Replay:
    """Make it before the call runs. Buffers keep their strides, alignment and overlaps."""

    def __init__(self, call: Call) -> None:
        self._inputs = inputs = len(call.pipeline.inputs)
        keeps_output = keeps_old_output(call.pipeline)
        self._restores: list[tuple[np.ndarray, np.ndarray]] = []
        arrays = list(call.arrays)
        for region in _regions(call.arrays):
            size = region.high - region.low
            block = np.zeros(size + PAGE, np.uint8)
            skip = (region.low - block.ctypes.data) % PAGE
            memory = block[skip : skip + size]
            is_read = keeps_output or min(region.members) < inputs
            if is_read:
                for index in region.members:
                    residency.before_host_read(call.arrays[index].data)
                ctypes.memmove(memory.ctypes.data, region.low, size)
                if max(region.members) >= inputs:
                    self._restores.append((memory, memory.copy()))
            for index in region.members:
                arrays[index] = _moved(call.arrays[index], memory, region.low)
        self.call = Call(call.launcher, arrays, list(call.values))

    @property
    def needs_reset(self) -> bool:
        """Whether a run changes what the next one reads."""
        return bool(self._restores)

    def reset(self) -> None:
        """Puts back what a run updates in place. Call it before each run."""
        for memory, original in self._restores:
            residency.before_host_write(memory)
            np.copyto(memory, original)

    def digest(self) -> str:
        """Of the outputs as the last run left them."""
        return digest_of(self._fetched(self.call.arrays[self._inputs :]))

    def images(self) -> dict[str, np.ndarray]:
        """Copies of the outputs as the last run left them, and of the inputs. Then it resets."""
        names = [image.name for image in self.call.pipeline.images]
        arrays, inputs = self.call.arrays, self._inputs
        kept: dict[str, np.ndarray] = {}
        keep_images(kept, zip(names[inputs:], self._fetched(arrays[inputs:]), strict=True))
        self.reset()
        keep_images(kept, zip(names[:inputs], self._fetched(arrays[:inputs]), strict=True))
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


def keeps_old_output(pipeline: PipelineDef) -> bool:
    """An `undef` leaves what the output held before, for updates to read."""
    values = [value for func in pipeline.funcs for value in func.stages[0].values]
    return any(node.op is Op.UNDEF for node in postorder(values))


def _regions(arrays: Iterable[HostArray]) -> list[_Region]:
    bounds = [(*byte_bounds(a.data), index) for index, a in enumerate(arrays) if a.data.size]
    regions: list[_Region] = []
    for low, high, index in sorted(bounds):
        if regions and low < regions[-1].high:
            regions[-1].high = max(high, regions[-1].high)
            regions[-1].members.append(index)
        else:
            regions.append(_Region(low, high, [index]))
    return regions


def _moved(array: HostArray, memory: np.ndarray, low: int) -> HostArray:
    """The same buffer in `memory`, which stands for the addresses from `low` on."""
    old = array.data
    data = np.ndarray(old.shape, old.dtype, memory, old.ctypes.data - low, old.strides)
    return HostArray(array.type, array.shape, array.address - low + memory.ctypes.data, data)
