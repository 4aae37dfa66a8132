"""Serves the host code's calls during a run: launches kernels, and moves what is out of date."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from numpy.lib.array_utils import byte_bounds

from ....base.source import Site
from ...ir.expr import Op, postorder
from ...ir.pipeline import Parameter, PipelineDef, Scalar
from ...ir.shifts import with_shifts
from ...ir.stmt import Storage
from ...lower.gpu.host import ENTER, FRESH, LEAVE, DevicePlan
from ...lower.gpu.kernel import padded_bytes
from .. import memory, residency
from ..arrays import HostArray
from .buffers import DeviceMirror, allocate, explained, no_room, sized
from .commands import Activity, current_log, logged
from .devices import Device
from .kernels import BuiltKernel, DeviceProgram


class Detail(Protocol):
    """Supplies the kernels of a detail run."""

    program: DeviceProgram

    def stamps_for(self, built: BuiltKernel, grid: Sequence[int]) -> Any:
        """The buffer for this launch's stamps, or None to run the plain kernel."""


class DeviceSession:
    """It keeps the pipeline's own buffers from one run to the next."""

    def __init__(
        self,
        pipeline: PipelineDef,
        plan: DevicePlan,
        program: DeviceProgram | None,
        device: Device,
        site: Site,
    ) -> None:
        self._plan, self._program, self._device, self._site = plan, program, device, site
        self._inputs = len(pipeline.inputs)
        self._sites = _sites(pipeline, plan)
        self._on_device = {storage for kernel in plan.kernels for storage in kernel.buffers()}
        self._keeps_old_values = _has_undefined_values(pipeline)
        self._stages = [Activity("compute", s.site.func or "host", s.site) for s in plan.stages]
        self._wait = Activity("wait", "wait for the device", site)
        self._device_only: dict[Storage, Any] = {}
        self._shared: list[HostArray] | None = None
        # For the current run.
        self._arrays: dict[Storage, HostArray] = {}
        self._mirrors: dict[Storage, DeviceMirror] = {}
        self._values: dict[Parameter, Scalar] = {}
        self._detail: Detail | None = None
        self._failure: BaseException | None = None
        self._entered = (0, 0)  # the stage on the host, and since when

    @contextmanager
    def running(
        self, arrays: Sequence[HostArray], values: Sequence[Scalar], detail: Detail | None
    ) -> Iterator[list[HostArray]]:
        """Gives the arrays for the host code: the caller's, and those shared with kernels."""
        everything = [*arrays, *self._allocate()]
        self._arrays = dict(zip(self._plan.host.buffers, everything, strict=True))
        self._values = with_shifts(self._plan.host, [array.shape for array in arrays], values)
        self._detail, self._failure = detail, None
        try:
            self._bind(arrays)
            yield everything
            if self._failure is not None:
                raise self._failure
            if self._plan.kernels:
                with logged(self._wait), explained(self._device, "a kernel", self._site):
                    self._device.queue.finish()
        except BaseException:
            for mirror in self._mirrors.values():  # some may be as `before_overwrite` left them
                mirror.host_is_newer = not mirror.device_is_newer
            raise
        finally:
            for array in everything[len(arrays) :]:
                if array.device is not None:
                    array.device.discard()
            self._arrays, self._mirrors, self._detail, self._failure = {}, {}, None, None

    def release_memory(self) -> None:
        self._device_only, self._shared = {}, None

    def serve(self, name: str, arguments: Sequence[int]) -> None:
        """After a failure it does nothing more, since no exception can pass through host code."""
        if self._failure is not None:
            return
        try:
            if name == ENTER:
                self._enter(arguments[0])
            elif name == LEAVE:
                self._leave()
            elif name == FRESH:
                self._mirrors[self._plan.host.buffers[arguments[0]]].discard()
            else:
                self._launch(arguments[0], arguments[1:4], arguments[4:])
        except BaseException as error:
            self._failure = error

    def _allocate(self) -> list[HostArray]:
        if self._shared is not None:
            return self._shared
        plan, device = self._plan, self._device
        slots = plan.device_only
        wanted = [slot[0] for slot in slots] + [
            s for s in plan.host.buffers if s in self._on_device
        ]
        total = sum(map(padded_bytes, wanted))
        if total > device.handle.global_mem_size:
            largest = max(wanted, key=padded_bytes)
            what = f"{sized('this pipeline', total)}, with {sized(largest.name, largest.bytes)}"
            raise no_room(device, what, self._sites.get(largest))
        for slot in slots:
            buffer = allocate(device, slot[0].bytes, slot[0].name, self._sites.get(slot[0]))
            self._device_only |= dict.fromkeys(slot, buffer)
        shared = plan.host.buffers[len(plan.scheduled.buffers) :]
        blocks = [(storage.type, memory.allocate(padded_bytes(storage))) for storage in shared]
        self._shared = [HostArray(type, (), data.ctypes.data, data) for type, data in blocks]
        return self._shared

    def _bind(self, arrays: Sequence[HostArray]) -> None:
        for storage, array in self._arrays.items():
            if storage in self._on_device:
                site = self._sites.get(storage)
                self._mirrors[storage] = DeviceMirror.of(array, self._device, storage.name, site)
        if self._keeps_old_values:
            return
        inputs = [byte_bounds(array.data) for array in arrays[: self._inputs]]
        for storage in self._plan.scheduled.buffers[self._inputs :]:
            mirror = self._mirrors.get(storage)
            if mirror and not any(low < mirror.high and mirror.low < high for low, high in inputs):
                mirror.before_overwrite()

    def _enter(self, number: int) -> None:
        stage = self._plan.stages[number]
        for storage, array in self._arrays.items():
            if storage in stage.written:
                residency.before_host_write(array.data)
            elif storage in stage.read:
                residency.before_host_read(array.data)
        if self._plan.kernels:
            self._device.queue.flush()  # so that the device works meanwhile
        self._entered = number, time.perf_counter_ns()

    def _leave(self) -> None:
        number, since = self._entered
        if (log := current_log()) is not None and self._plan.stages[number].body is not None:
            log.add(self._stages[number], since)

    def _launch(self, number: int, grid: Sequence[int], counters: Sequence[int]) -> None:
        if min(grid) < 1:
            return
        assert self._program is not None
        program, stamps = self._program, None
        if self._detail is not None:
            stamps = self._detail.stamps_for(self._detail.program.kernels[number], grid)
            program = program if stamps is None else self._detail.program
        built = program.kernels[number]
        mirrors = {s: self._mirrors[s] for s in built.buffers if s in self._mirrors}
        for mirror in mirrors.values():
            mirror.before_device_use()
        buffers = self._device_only | {s: mirror.buffer for s, mirror in mirrors.items()}
        for source in _overwritten_inputs(built, mirrors):
            buffers[source] = mirrors[source].snapshot()
        program.launch(built, grid, counters, buffers, self._values, stamps)
        for storage, mirror in mirrors.items():
            if storage in built.written:
                mirror.after_device_write()


def _overwritten_inputs(built: BuiltKernel, mirrors: dict[Storage, DeviceMirror]) -> set[Storage]:
    """Those that are also an output, and whose loads the kernel may make after its stores.

    Both our passes and the driver reorder accesses as if no two buffers were the same.
    """
    return {
        source
        for target in built.written & mirrors.keys()
        for source, mirror in mirrors.items()
        if mirror is mirrors[target] and source not in built.written
        if not built.is_pointwise(source, target)
    }


def _sites(pipeline: PipelineDef, plan: DevicePlan) -> dict[Storage, Site]:
    """For each buffer, the line that made it or said where it is computed."""
    spans = {func.name: func.span for func in pipeline.funcs}
    sites = dict(plan.sites)
    for storage in plan.scheduled.buffers:
        declared = storage.image.span if storage.image else None
        span = spans.get(storage.func or "") or declared or pipeline.outputs[0].span
        sites[storage] = Site(span, storage.func, storage.func)
    return sites


def _has_undefined_values(pipeline: PipelineDef) -> bool:
    """An `undef` leaves in an output what it held before."""
    values = [value for func in pipeline.funcs for value in func.stages[0].values]
    return any(e.op is Op.UNDEF for e in postorder(values))
