"""Runs calls of a library in a C program that links it: resources/library/caller.c."""

from __future__ import annotations

import contextlib
import mmap
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from ..base.errors import HalideError, LanescopeError
from ..base.processes import Child, describe_exit
from ..engine.machines.cpu import PAGE
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.frames import bits_of
from ..measure.timing import TURN_SECONDS
from ..profiler.calls import keeps_old_output
from ..profiler.executable import POISON_BYTE
from ..profiler.memory import blocks_of
from .interface import Case, Interface
from .runtime import resource
from .toolchain import Toolchain


def compile_caller(toolchain: Toolchain, name: str) -> bytes:
    names = f"-DARGV={name}_argv", f"-DMETADATA={name}_metadata"
    return toolchain.compile_once(resource("caller.c"), *names)


class _SharedCall:
    """A call's arguments, with their strides, alignments and overlaps, in a file in memory."""

    def __init__(self, interface: Interface, case: Case) -> None:
        pipeline, arrays = interface.pipeline, case.call.arrays
        self._originals = [arrays[index] for index in case.order]
        blocks, starts = blocks_of(self._originals), []
        end = sum(8 + 24 * (each.dimensions or 0) for each in interface.public)
        for block in blocks:
            starts.append(end + -end % PAGE + block.page_offset)
            end = starts[-1] + block.size
        self.file = open(os.memfd_create("call"), "r+b")  # noqa: SIM115
        self.file.truncate(end + PAGE)
        memory = np.frombuffer(mmap.mmap(self.file.fileno(), 0), np.uint8)
        placed: dict[int, HostArray] = {}
        for block, start in zip(blocks, starts, strict=True):
            placed |= block.place_in(memory[start:])
        self._arrays = [placed[index] for index in range(len(placed))]
        self._inputs = len(pipeline.inputs)
        self.reads_outputs = case.call.is_in_place or keeps_old_output(pipeline)
        self._fill(range(len(placed)))

        given: dict[object, list[int]] = {}
        for image, array in zip(pipeline.images, self._arrays, strict=True):
            fields = [field for dim in array.shape for field in dim]
            given[image] = [array.address - memory.ctypes.data, *fields]
        for param, value in zip(pipeline.params, case.values, strict=True):
            given[param] = [bits_of(param.type, value)]
        words = [
            word % 2**64
            for each in interface.public
            for word in given.get(each.used_as, [0] * (1 + 3 * (each.dimensions or 0)))
        ]
        memory[: 8 * len(words)].view(np.uint64)[:] = words

    @property
    def outputs(self) -> list[np.ndarray]:
        return [array.data for array in self._arrays[self._inputs :]]

    def reset(self) -> None:
        if self.reads_outputs:
            self._fill(range(len(self._arrays)))
            return
        for output in self.outputs:
            output.view(f"u{output.itemsize}").fill(int.from_bytes([POISON_BYTE] * output.itemsize))

    def _fill(self, indices: range) -> None:
        for index in indices:
            np.copyto(self._arrays[index].data, self._originals[index].data)


class Caller:
    """Use it in a `with` block. With several cases, they all run at once."""

    def __init__(
        self, toolchain: Toolchain, program: Path, interface: Interface, cases: Sequence[Case]
    ) -> None:
        with contextlib.ExitStack() as stack:
            self._calls = [_SharedCall(interface, case) for case in cases]
            descriptors = [stack.enter_context(each.file).fileno() for each in self._calls]
            command = [*(toolchain.emulator or ()), str(program), *map(str, descriptors)]
            pipe = subprocess.PIPE
            self._child = Child(command, stdin=pipe, stdout=pipe, pass_fds=descriptors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._child.close()

    @property
    def process(self) -> str:
        return str(self._child.pid)

    def outputs(self) -> list[np.ndarray]:
        """Of one run of each case. Later runs write them again."""
        for call in self._calls:
            call.reset()
        self._run(0)
        return [output for call in self._calls for output in call.outputs]

    def turn(self, seconds: float = TURN_SECONDS) -> float:
        """The median time of the first case's runs."""
        for call in self._calls:
            if call.reads_outputs:
                call.reset()
        return self._run(seconds)

    def _run(self, seconds: float) -> float:
        child = self._child
        assert child.stdin and child.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(child.stdin.fileno(), f"{seconds}\n".encode())
        if not (line := child.stdout.readline().decode(errors="replace")):
            raise LanescopeError(f"the program that calls it {describe_exit(child.wait())}")
        status, median, message = line.split(" ", 2)
        if int(status):
            raise HalideError(f"{message.strip()} (error {status})")
        return float(median)
