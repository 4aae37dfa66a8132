"""A pipeline's kernels, built for one device and ready to launch."""

from __future__ import annotations

import re
import struct
import sys
import time
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyopencl as cl

from ....base.errors import HalideError
from ...codegen.opencl import emit_opencl, services
from ...ir.pipeline import Parameter, Scalar
from ...ir.program import Message
from ...ir.stmt import Storage, written_in
from ...ir.types import Type
from ...lower.gpu.host import DevicePlan
from ...lower.gpu.kernel import Kernel, is_pointwise
from ...lower.gpu.threads import group_too_large
from ..messages import format_message, is_muted
from .buffers import allocate, explained
from .commands import Activity, current_log
from .devices import DOCTOR, Device, DeviceError

_TOO_LARGE = (cl.status_code.INVALID_WORK_GROUP_SIZE, cl.status_code.INVALID_WORK_ITEM_SIZE)


class BuiltKernel:
    def __init__(self, kernel: Kernel, handle: Any, code_line: int) -> None:
        self.kernel, self.handle = kernel, handle
        self.buffers, self.scalars = kernel.buffers(), kernel.scalars()
        self.written = written_in(kernel.body)
        self.sends_messages = services.sends_messages(kernel)
        self.activity = Activity("kernel", kernel.name, kernel.site, code_line)
        self.is_pointwise = cache(partial(is_pointwise, kernel.body))


class DeviceProgram:
    """With `stamps` it is the detail run's twin of the program, and each launch takes a buffer."""

    def __init__(
        self,
        plan: DevicePlan,
        device: Device,
        stamps: Mapping[Kernel, services.StampPlan] | None = None,
    ) -> None:
        self._device, self._messages = device, plan.host.messages
        self.module = emit_opencl(plan.kernels, device.limits, self._messages, stamps)
        try:
            self._program = device.build(str(self.module.listing))
        except cl.Error as error:
            raise self._build_failure(str(error), plan) from None
        self.kernels = [
            BuiltKernel(k, cl.Kernel(self._program, k.name), self.module.lines[k].start + 1)
            for k in plan.kernels
        ]
        self._log: Any = None
        if any(kernel.sends_messages for kernel in self.kernels):
            words = services.ERROR_WORDS + services.PRINT_WORDS
            self._log = allocate(device, 8 * words, "the log of messages", None)

    @property
    def ptx(self) -> str | None:
        if not self._device.runs_ptx:
            return None
        return (
            self._program.get_info(cl.program_info.BINARIES)[0]
            .decode(errors="replace")
            .rstrip("\0")
        )

    def _build_failure(self, log: str, plan: DevicePlan) -> DeviceError:
        """Blames the script's line behind the first line of C that the driver names."""
        sites, site = self.module.listing.sites, plan.kernels[0].site
        if (found := re.search(r":(\d+):\d+:", log)) and 0 < int(found[1]) <= len(sites):
            site = sites[int(found[1]) - 1] or site
        errors = [line for line in log.splitlines() if line.strip()][:12]
        cause = f"{self._device.name} could not build the kernels of {plan.host.name}:"
        return DeviceError("\n  ".join([cause, *errors]), site.span, DOCTOR)

    def launch(
        self,
        built: BuiltKernel,
        grid: Sequence[int],
        counters: Sequence[int],
        memory: Mapping[Storage, Any],
        values: Mapping[Parameter, Scalar],
        stamps: Any = None,
    ) -> None:
        kernel, queue, remaining = built.kernel, self._device.queue, iter(counters)
        arguments = [memory[storage] for storage in built.buffers]
        for scalar in built.scalars:
            if isinstance(scalar, Parameter):
                arguments.append(_bytes_of(scalar.type, values[scalar]))
            else:
                arguments.append(np.int32(next(remaining)))
        arguments += [self._log] * built.sends_messages + [stamps] * (stamps is not None)
        size = [groups * threads for groups, threads in zip(grid, kernel.group, strict=True)]
        with explained(self._device, f"the kernel {kernel.name}", kernel.site):
            if built.sends_messages:
                cl.enqueue_fill_buffer(queue, self._log, np.zeros(1, np.uint64), 0, self._log.size)
            for position, argument in enumerate(arguments):
                built.handle.set_arg(position, argument)
            called = time.perf_counter_ns()
            try:
                event = cl.enqueue_nd_range_kernel(queue, built.handle, tuple(size), kernel.group)
            except cl.Error as error:
                if error.code in _TOO_LARGE:
                    raise group_too_large(
                        kernel, f"{self._device.name} cannot run so many of this kernel"
                    ) from None
                raise
            if (log := current_log()) is not None:
                log.add(built.activity, called, queue, event)
            if built.sends_messages:
                self._deliver_messages()

    def _deliver_messages(self) -> None:
        words = np.empty(services.ERROR_WORDS + services.PRINT_WORDS, np.uint64)
        called = time.perf_counter_ns()
        event = cl.enqueue_copy(self._device.queue, words, self._log)
        if (log := current_log()) is not None:
            log.add(_MESSAGES, called, self._device.queue, event, blocking=True, bytes=words.nbytes)
        errors, prints = words[: services.ERROR_WORDS], words[services.ERROR_WORDS :]
        if not is_muted():
            for _, text in _decoded(prints, self._messages):
                sys.stdout.write(text if text.endswith("\n") else text + "\n")
            if int(prints[0]) >> 32:
                print("lanescope: a kernel printed more than its log holds", file=sys.stderr)
        for message, text in _decoded(errors, self._messages):
            raise HalideError(text.rstrip(), message.span)


_MESSAGES = Activity("copy out", "prints and errors")


def _bytes_of(type: Type, value: Scalar) -> np.ndarray:
    if type.is_float:
        with np.errstate(over="ignore"):
            return np.array([value], repr(type))
    return np.array([int(value) & ((1 << type.bits) - 1)], f"u{type.bytes}")


def _decoded(log: np.ndarray, messages: Sequence[Message]) -> list[tuple[Message, str]]:
    words, found, at = log[: 1 + (int(log[0]) & 0xFFFFFFFF)].tolist(), [], 1
    while at < len(words) and words[at]:
        message = messages[words[at] - 1]
        types = [part for part in message.parts if not isinstance(part, str)]
        values = map(_widened, types, words[at + 1 : at + 1 + len(types)])
        found.append((message, format_message(message, list(values))))
        at += 1 + len(types)
    return found


def _widened(type: Type, word: int) -> int:
    if not type.is_float or type.bits == 64:
        return word
    (number,) = struct.unpack("<f", struct.pack("<I", word))
    return int.from_bytes(struct.pack("<d", number), "little")
