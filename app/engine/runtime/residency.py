"""Which side holds the newest bytes of a buffer: the host or a device.

Copies are found by address, so crops and other views of one array need no care. Nothing here
loads OpenCL, and each function returns at once while no buffer is on a device.
"""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...base import phases
from .arrays import HostArray


class DeviceCopy(ABC):
    """The mirror of the host addresses [low, high). It does not keep the host's memory alive."""

    def __init__(self, data: np.ndarray) -> None:
        self.low, self.high = byte_bounds(data)
        self.host_is_newer = True
        self.device_is_newer = False
        while isinstance(data.base, np.ndarray):
            data = data.base
        self._owner = weakref.ref(data, _forgetter(weakref.ref(self)))
        copies.add(self)

    @abstractmethod
    def download(self) -> None:
        """Copies the device's bytes to the host."""

    @abstractmethod
    def free(self) -> None:
        """Gives the device's memory back."""

    def written_on_device(self) -> None:
        self.host_is_newer, self.device_is_newer = False, True
        _unsaved.add(self)

    def discard(self) -> None:
        """Declares that neither side holds anything worth moving."""
        self.host_is_newer = self.device_is_newer = False
        _unsaved.discard(self)

    def save(self) -> None:
        """Brings the host up to date."""
        if self.device_is_newer:
            owner = self._owner()  # held, so that the memory cannot go during the copy
            if owner is not None:
                with phases.during(phases.FETCHING):
                    self.download()
            self.discard()

    def overlapping(self) -> list[DeviceCopy]:
        """The other copies that mirror some of the same addresses."""
        return [copy for copy in _within(self.low, self.high) if copy is not self]


copies: weakref.WeakSet[DeviceCopy] = weakref.WeakSet()
_unsaved: set[DeviceCopy] = set()  # results outlive the view that they were computed through


def _forgetter(copy: weakref.ref[DeviceCopy]) -> Callable[[object], None]:
    def forget(_: object) -> None:
        if (alive := copy()) is not None:
            alive.discard()
            copies.discard(alive)

    return forget


def _within(low: int, high: int) -> list[DeviceCopy]:
    return [copy for copy in list(copies) if copy.low < high and low < copy.high]


def _copies_of(data: np.ndarray) -> list[DeviceCopy]:
    return _within(*byte_bounds(data)) if copies else []


def before_host_read(data: np.ndarray) -> None:
    if _unsaved:
        for copy in _copies_of(data):
            copy.save()


def before_host_write(data: np.ndarray) -> None:
    for copy in _copies_of(data):
        copy.save()
        copy.host_is_newer = True


def after_host_write(data: np.ndarray) -> None:
    """For `set_host_dirty`: the host's bytes win, even over results that were never fetched."""
    low, high = byte_bounds(data)
    for copy in _copies_of(data):
        if low <= copy.low and copy.high <= high:
            copy.discard()
        copy.save()
        copy.host_is_newer = True


def before_host_run(inputs: Sequence[HostArray], outputs: Sequence[HostArray]) -> None:
    for array in inputs:
        before_host_read(array.data)
    for array in outputs:
        before_host_write(array.data)


def is_on_device(data: np.ndarray) -> bool:
    return bool(_copies_of(data))


def is_device_newer(data: np.ndarray) -> bool:
    return any(copy.device_is_newer for copy in _copies_of(data))


def release(data: np.ndarray) -> None:
    """Frees the device's copies, after fetching any results that they hold."""
    for copy in _copies_of(data):
        copy.save()
        copy.free()
        copy.host_is_newer = True
        copies.discard(copy)


def save_all() -> None:
    for copy in list(_unsaved):
        copy.save()
