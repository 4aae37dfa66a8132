"""Wraps PyOpenCL's calls so that each is logged, and otherwise does what it did."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FrameType
from typing import Any

import pyopencl as cl
import pytools
from pyopencl import _cl

from ...base.source import Site, Span
from ...engine.runtime.opencl.commands import Activity, Category, CommandLog

_LIBRARIES = tuple(os.path.dirname(str(m.__file__)) + os.sep for m in (cl, pytools))
_RUNTIME = os.path.dirname(str(sys.modules[CommandLog.__module__].__file__)) + os.sep

# For each transfer: what it is, and the positions of the host's array and of `is_blocking`.
_TRANSFERS: dict[str, tuple[Category, str, int | None, int | None]] = {
    "_enqueue_write_buffer": ("copy in", "write buffer", 2, 5),
    "_enqueue_read_buffer": ("copy out", "read buffer", 2, 5),
    "_enqueue_write_buffer_rect": ("copy in", "write rectangle", None, 9),
    "_enqueue_read_buffer_rect": ("copy out", "read rectangle", None, 9),
    "_enqueue_write_image": ("copy in", "write image", None, 8),
    "_enqueue_read_image": ("copy out", "read image", None, 8),
    "enqueue_map_buffer": ("copy out", "map buffer", None, 9),
    "enqueue_map_image": ("copy out", "map image", None, 10),
    "_enqueue_copy_buffer": ("copy", "copy buffer", None, None),
    "_enqueue_copy_buffer_rect": ("copy", "copy rectangle", None, None),
    "_enqueue_copy_image": ("copy", "copy image", None, None),
    "_enqueue_copy_image_to_buffer": ("copy", "copy image to buffer", None, None),
    "_enqueue_copy_buffer_to_image": ("copy", "copy buffer to image", None, None),
    "_enqueue_fill_buffer": ("copy", "fill buffer", None, None),
    "enqueue_fill_image": ("copy", "fill image", None, None),
    "enqueue_migrate_mem_objects": ("copy", "migrate", None, None),
    "_enqueue_svm_memcpy": ("copy", "copy shared memory", None, 1),
    "_enqueue_svm_memfill": ("copy", "fill shared memory", None, None),
    "_enqueue_svm_map": ("copy out", "map shared memory", None, 1),
    "_enqueue_svm_unmap": ("copy in", "unmap shared memory", None, None),
}

# A call in the script: the `id` of its code, whose own hash is slow, and the instruction.
_Place = tuple[int, int]


@dataclass(eq=False)
class SeenProgram:
    handle: Any  # held, so that no other program takes its address
    source: str
    files: list[str]  # the scripts on the stack when it was built
    builds: list[Activity] = field(default_factory=list)


@dataclass(eq=False)
class SeenKernel:
    name: str
    program: SeenProgram
    local_bytes: int
    private_bytes: int
    work_groups: set[tuple[int, ...] | None] = field(default_factory=set)
    activities: dict[_Place, Activity] = field(default_factory=dict)


class Hooks:
    def __init__(self) -> None:
        self.log = CommandLog()
        self.programs: dict[int, SeenProgram] = {}
        self.kernels: dict[tuple[int, str], SeenKernel] = {}
        self._queues: dict[int, Any] = {}
        self._activities: dict[tuple[str, _Place], Activity] = {}
        self._codes: list[CodeType] = []  # held, so that no other takes the `id` of one
        self._undo: list[tuple[Any, str, Any]] = []

    def install(self) -> None:
        self._replace("enqueue_nd_range_kernel", self._launching(_cl.enqueue_nd_range_kernel))
        for name, facts in _TRANSFERS.items():
            if hasattr(_cl, name):
                self._replace(name, self._transferring(getattr(_cl, name), *facts))
        unmap = self._transferring(_cl.MemoryMap.release, "copy in", "unmap", None, None)
        self._set(_cl.MemoryMap, "release", unmap)
        self._replace("wait_for_events", self._waiting(_cl.wait_for_events, "wait for events"))
        self._set(_cl.Event, "wait", self._waiting(_cl.Event.wait, "wait for an event"))
        self._set(_cl.CommandQueue, "finish", self._waiting(_cl.CommandQueue.finish, "finish"))
        self._set(cl.Program, "build", self._building(cl.Program.build))
        self._set(cl, "CommandQueue", _timed_queue_class())

    def remove(self) -> None:
        while self._undo:
            setattr(*self._undo.pop())

    def flush(self) -> None:
        """Sends off what the script left in its queues."""
        for queue in self._queues.values():
            queue.flush()

    def _set(self, owner: Any, name: str, value: Any) -> None:
        self._undo.append((owner, name, vars(owner)[name]))
        setattr(owner, name, value)

    def _replace(self, name: str, value: Any) -> None:
        for module in (_cl, cl):
            if name in vars(module):
                self._set(module, name, value)

    def _launching(self, enqueue: Callable[..., Any]) -> Callable[..., Any]:
        now, add, mark = time.perf_counter_ns, self.log.add, f"_seen_{time.time_ns()}"

        def launch(queue: Any, kernel: Any, *rest: Any, **named: Any) -> Any:
            called = now()
            event = enqueue(queue, kernel, *rest, **named)
            if (frame := _caller()) is not None:
                seen = kernel.__dict__.get(mark)
                if seen is None:
                    seen = kernel.__dict__[mark] = self._kernel(kernel, queue)
                activity = seen.activities.get(place := (id(frame.f_code), frame.f_lasti))
                if activity is None:
                    activity = seen.activities[place] = self._called("kernel", seen.name, frame)
                shape = rest[1] if len(rest) > 1 else named.get("local_work_size")
                seen.work_groups.add(None if shape is None else tuple(shape))
                add(activity, called, self._queue(queue), event)
            return event

        return launch

    def _transferring(
        self,
        enqueue: Callable[..., Any],
        category: Category,
        name: str,
        array_at: int | None,
        blocking_at: int | None,
    ) -> Callable[..., Any]:
        def transfer(*given: Any, **named: Any) -> Any:
            called = time.perf_counter_ns()
            result = enqueue(*given, **named)
            if activity := self._activity(category, name):
                event = result[1] if isinstance(result, tuple) else result
                # Dropping a transfer's own event waits for it, so that one must not be held.
                event = _cl.Event.from_int_ptr(event.int_ptr)
                blocking = blocking_at is not None and bool(
                    given[blocking_at] if len(given) > blocking_at else named.get("is_blocking", 1)
                )
                has_array = array_at is not None and len(given) > array_at
                size = _size_of(given[array_at or 0]) if has_array else 0
                queue = self._queue(event.command_queue)
                self.log.add(activity, called, queue, event, blocking, size)
            return result

        return transfer

    def _waiting(self, wait: Callable[..., Any], name: str) -> Callable[..., Any]:
        def waiting(*given: Any, **named: Any) -> Any:
            called = time.perf_counter_ns()
            result = wait(*given, **named)
            if activity := self._activity("wait", name):
                self.log.add(activity, called)
            return result

        return waiting

    def _building(self, build: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(build)
        def building(program: Any, *given: Any, **named: Any) -> Any:
            called = time.perf_counter_ns()
            result = build(program, *given, **named)
            if (frame := _caller()) is not None:
                activity = self._called("build", "build", frame)
                self.log.add(activity, called)
                self._program(program).builds.append(activity)
            return result

        return building

    def _activity(self, category: Category, name: str) -> Activity | None:
        frame = _caller()
        if frame is None:
            return None
        key = name, (id(frame.f_code), frame.f_lasti)
        if key not in self._activities:
            self._activities[key] = self._called(category, name, frame)
        return self._activities[key]

    def _called(self, category: Category, name: str, frame: FrameType) -> Activity:
        self._codes.append(frame.f_code)
        return Activity(category, name, _site(frame.f_code, frame.f_lasti))

    def _queue(self, queue: Any) -> Any:
        """A handle of our own: the script's stops working after its `with` block."""
        address = queue.int_ptr
        if address not in self._queues:
            self._queues[address] = _cl.CommandQueue.from_int_ptr(address)
        return self._queues[address]

    def _program(self, program: Any) -> SeenProgram:
        if program.int_ptr not in self.programs:
            # A program from PyOpenCL's cache of binaries has no source of its own.
            source = vars(program).get("_source") or program.source
            text = source.decode(errors="replace") if isinstance(source, bytes) else source
            self.programs[program.int_ptr] = SeenProgram(program, text, _scripts_on_stack())
        return self.programs[program.int_ptr]

    def _kernel(self, kernel: Any, queue: Any) -> SeenKernel:
        program = kernel.program
        key = (program.int_ptr, kernel.function_name)
        if key not in self.kernels:
            info = cl.kernel_work_group_info
            twin = cl.Kernel.from_int_ptr(kernel.int_ptr)  # PyOpenCL keeps the first answer
            local, private = (
                twin.get_work_group_info(fact, queue.device)
                for fact in (info.LOCAL_MEM_SIZE, info.PRIVATE_MEM_SIZE)
            )
            self.kernels[key] = SeenKernel(key[1], self._program(program), local, private)
        return self.kernels[key]


def _size_of(array: Any) -> int:
    return int(array.nbytes if hasattr(array, "nbytes") else memoryview(array).nbytes)


@functools.cache
def _is_library(file: str) -> bool:
    return file == __file__ or file.startswith(_LIBRARIES) or "pyopencl invoker" in file


def _caller() -> FrameType | None:
    """The innermost call outside PyOpenCL; None where it is a pipeline's, which logs its own."""
    frame = sys._getframe(2)
    while _is_library(frame.f_code.co_filename) and frame.f_back is not None:
        frame = frame.f_back
    return None if frame.f_code.co_filename.startswith(_RUNTIME) else frame


def _scripts_on_stack() -> list[str]:
    files: dict[str, None] = {}
    frame: Any = sys._getframe(1)
    while frame is not None:
        if not _is_library(frame.f_code.co_filename):
            files[frame.f_code.co_filename] = None
            if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__":
                break
        frame = frame.f_back
    return list(files)[:8]


def _site(code: CodeType, instruction: int) -> Site:
    line, end_line, column, end_column = next(islice(code.co_positions(), instruction // 2, None))
    line = line or code.co_firstlineno
    return Site(Span(code.co_filename, line, column or 0, end_line or line, end_column or 0))


def _with_profiling(context: Any, device: Any = None, properties: Any = 0) -> tuple[Any, ...]:
    timed = cl.command_queue_properties.PROFILING_ENABLE
    if not isinstance(properties, list | tuple):
        return context, device, (properties or 0) | timed
    pairs = dict(zip(properties[::2], properties[1::2], strict=False))
    pairs[cl.queue_properties.PROPERTIES] = pairs.get(cl.queue_properties.PROPERTIES, 0) | timed
    return context, device, [item for pair in pairs.items() for item in pair]


def _timed_queue_class() -> type:
    """Stands in for `CommandQueue`, whose constructor cannot be patched, and makes real ones."""
    real = _cl.CommandQueue

    class Timed(real):  # type: ignore[misc, valid-type]
        def __init__(self, *given: Any, **named: Any) -> None:
            super().__init__(*_with_profiling(*given, **named))

    class StandIn(type):
        def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
            if not bases:
                return super().__new__(cls, name, bases, members)
            bases = tuple(Timed if isinstance(base, StandIn) else base for base in bases)
            metaclass: Any = type(real)
            return metaclass(name, bases, members)

        def __call__(cls, *given: Any, **named: Any) -> Any:
            return real(*_with_profiling(*given, **named))

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

        def __subclasscheck__(cls, subclass: type) -> bool:
            return subclass is cls or issubclass(subclass, real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return StandIn("CommandQueue", (), {"__module__": real.__module__})
