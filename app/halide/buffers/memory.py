"""A Buffer's memory, and which of the host and the device has its latest contents."""

from __future__ import annotations

from typing import Self

import numpy as np

from ...engine.runtime import residency
from ...engine.runtime.arrays import HostArray
from ..expressions.diagnostics import mistake, warn
from ..expressions.enums import DeviceAPI
from ..expressions.locations import calling_span
from ..expressions.names import fresh_name
from ..expressions.protocols import NotCopyable
from ..expressions.target import Target, get_jit_target_from_environment


class BufferMemory(NotCopyable):
    def _start(self, array: HostArray | None, name: str) -> None:
        self._array = array
        self._given_name, self._name = name, name or fresh_name("b")
        self._span = calling_span()
        self._is_shared = False  # the script holds an array of the same memory
        self._host_dirty = False

    @classmethod
    def _of(cls, array: HostArray, name: str = "") -> Self:
        made = object.__new__(cls)
        made._start(array, name)
        return made

    @property
    def _held(self) -> HostArray:
        if self._array is None:
            raise mistake("this Buffer is undefined", "Give it a type and sizes, or an array.")
        return self._array

    def _data(self, writing: bool = False) -> np.ndarray:
        array = self._held
        if not array.address:
            raise mistake(f"the Buffer {self._name} has no memory", "Call allocate() first.")
        if writing:
            residency.before_host_write(array.data)
            self._host_dirty = True
        else:
            residency.before_host_read(array.data)
        return array.data

    def host_dirty(self) -> bool:
        return self._host_dirty and not self.device_dirty()

    def set_host_dirty(self, dirty: bool = True) -> None:
        self._host_dirty = dirty
        if dirty:
            residency.after_host_write(self._held.data)

    def device_dirty(self) -> bool:
        return residency.is_device_newer(self._held.data)

    def set_device_dirty(self, dirty: bool = True) -> None:
        """Only pipelines write to a device, so this can only give up what they wrote."""
        if not dirty and self.device_dirty():
            residency.after_host_write(self._held.data)

    def has_device_allocation(self) -> bool:
        return residency.is_on_device(self._held.data)

    def copy_to_host(self) -> int:
        residency.before_host_read(self._held.data)
        return 0

    def device_sync(self) -> int:
        """A call returns only once its kernels have ended, so there is nothing to wait for."""
        return 0

    def device_free(self) -> int:
        residency.release(self._held.data)
        return 0

    def device_deallocate(self) -> None:
        self.device_free()

    def device_detach_native(self) -> int:
        return self.device_free()

    def copy_to_device(
        self, device_api: DeviceAPI | Target | None = None, target: Target | None = None
    ) -> int:
        """The copy is made by the first kernel that needs it."""
        if isinstance(device_api, Target):
            device_api, target = None, device_api
        is_for_gpu = device_api not in (DeviceAPI.Host, DeviceAPI["None"])
        if is_for_gpu and not (target or get_jit_target_from_environment()).has_gpu_feature():
            warn(f"the target has no GPU, so {self._name} stays on the host")
        self._data()
        return 0

    device_malloc = copy_to_device
