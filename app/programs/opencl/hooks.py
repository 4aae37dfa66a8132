"""Wraps PyOpenCL's calls so that each is logged, and otherwise does what it did."""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from math import prod
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, cast

import pyopencl as cl
import pytools
from pyopencl import _cl

from ...base import phases
from ...base.source import Site, Span
from ...engine.runtime.opencl import clocks  # whose own import of PyOpenCL may be what loads this
from ...engine.runtime.opencl.commands import Activity, Category, Command, CommandLog
from ...engine.runtime.opencl.seen import SeenKernel, SeenProgram, SeenRun, linked
from ...profiler.recording import Recording
from ...profiler.settings import CounterSettings
from .counters import ProgramCounters
from .recording import record
from .stand_ins import stand_in, timed_queue_class
from .transfers import TRANSFERS, UNMAP, Arguments, Transfer

_LIBRARIES = tuple(os.path.dirname(str(m.__file__)) + os.sep for m in (cl, pytools))
_LIBRARIES += (os.path.dirname(__file__) + os.sep,)
_RUNTIME = os.path.dirname(str(sys.modules[CommandLog.__module__].__file__)) + os.sep
_PATIENCE = 30.0  # seconds, for commands that the script left running
_WHY_UNTIMED = "they failed, did not end, or went to a queue made before the profile"
_MEMORY = cl.kernel_work_group_info

# A call in the script: the `id` of its code, whose own hash is slow, and the instruction.
_Place = tuple[int, int]


@contextmanager
def capturing(
    deliver: Callable[[Recording, SeenRun], object], settings: CounterSettings
) -> Iterator[None]:
    """The script never waits for the capture. Its recording, if any, is delivered at the end."""
    counters = ProgramCounters(settings.interval) if settings.counters else None
    hooks, process = Hooks(counters), os.getpid()
    hooks.install()
    try:
        yield
    finally:
        hooks.remove()
        if os.getpid() == process and (recording := hooks.recording()):
            deliver(recording, hooks.run)


class Hooks:
    def __init__(self, counters: ProgramCounters | None = None) -> None:
        self._counters = counters
        self.log = CommandLog()
        self.run = SeenRun(self.log.commands)
        # Each handle is held, so that no other program takes its address.
        self._builds: list[tuple[cl.Program, SeenProgram]] = []
        self._programs: dict[int, SeenProgram] = {}  # the latest build at each address
        self._kernels: dict[tuple[SeenProgram, str], SeenKernel] = {}
        self._queues: dict[int, cl.CommandQueue] = {}
        self._activities: dict[tuple[str, _Place], Activity] = {}
        self._created: dict[tuple[SeenProgram | None, str], Activity] = {}
        self._codes: list[CodeType] = []  # held, so that no other takes the `id` of one
        self._undo: list[tuple[object, str, object]] = []

    def install(self) -> None:
        self._replace("enqueue_nd_range_kernel", self._launching(_cl.enqueue_nd_range_kernel))
        for name, transfer in TRANSFERS.items():
            if hasattr(_cl, name):
                self._replace(name, self._transferring(getattr(_cl, name), transfer))
        self._set(_cl.MemoryMap, "release", self._transferring(_cl.MemoryMap.release, UNMAP))
        self._replace("wait_for_events", self._waiting(_cl.wait_for_events, "wait for events"))
        self._set(_cl.Event, "wait", self._waiting(_cl.Event.wait, "wait for an event"))
        self._set(_cl.CommandQueue, "finish", self._waiting(_cl.CommandQueue.finish, "finish"))
        self._set(cl.Program, "build", self._building(cl.Program.build, "build"))
        self._set(cl.Program, "compile", self._building(cl.Program.compile, "compile"))
        self._set(cl, "link_program", self._building(cl.link_program, "link"))
        self._set(cl, "Kernel", stand_in(_cl.Kernel, self._create))
        self._set(cl, "CommandQueue", timed_queue_class())

    def remove(self) -> None:
        while self._undo:
            setattr(*self._undo.pop())

    def recording(self) -> Recording | None:
        """None where the script sent nothing to a device."""
        for queue in self._queues.values():
            queue.flush()
        self.log.settle(_PATIENCE)
        if self._counters:
            self._counters.end()
        if not self._queues:
            return None
        launched = {program for program, _ in self._kernels}
        for handle, program in self._builds:
            if (
                program in launched
                and handle.devices[0].platform.name.strip() == clocks.NVIDIA_PLATFORM
            ):
                program.ptx = handle.binaries[0].decode(errors="replace")
        programs = [program for _, program in self._builds]
        run = self.run
        run.programs, run.kernels = programs, list(self._kernels.values())
        run.devices = {queue: clocks.device_of(queue) for queue in self._queues.values()}
        return record(self._name(), run, _WHY_UNTIMED, self._counters)

    def _name(self) -> str:
        script = next((program.files[-1] for _, program in self._builds if program.files), "")
        main = getattr(sys.modules.get("__main__"), "__file__", "")
        site = self.log.commands[0].activity.site
        innermost = site.span.file if site and site.span else "program"
        return Path(script if script and script != main else innermost).stem

    def _set(self, owner: Any, name: str, value: Any) -> None:
        self._undo.append((owner, name, vars(owner)[name]))
        setattr(owner, name, value)

    def _replace(self, name: str, value: Any) -> None:
        for module in (_cl, cl):
            if name in vars(module):
                self._set(module, name, value)

    def _launching(self, enqueue: Callable[..., Any]) -> Callable[..., Any]:
        now, add, mark = time.perf_counter_ns, self.log.add, f"_seen_{time.time_ns()}"
        counters = self._counters

        def launch(queue: Any, kernel: Any, *rest: Any, **named: Any) -> Any:
            if counters and not counters.pause and _caller():
                with phases.during(phases.PROFILING):
                    counters.begin(lambda: clocks.device_of(queue))
            called = now()
            event = enqueue(queue, kernel, *rest, **named)
            size = rest[0] if rest else named["global_work_size"]
            if all(size) and (frame := _caller()) is not None:  # an empty range runs nothing
                seen = kernel.__dict__.get(mark)
                if seen is None:
                    with phases.during(phases.PROFILING):
                        seen = kernel.__dict__[mark] = self._kernel(kernel, queue)
                elif seen.local_bytes > 1:  # arguments may size it; NVIDIA gives 1 for none
                    local = _memory(kernel, queue, _MEMORY.LOCAL_MEM_SIZE)
                    seen.local_bytes = max(seen.local_bytes, local)
                activity = seen.activities.get(place := (id(frame.f_code), frame.f_lasti))
                if activity is None:
                    activity = seen.activities[place] = self._called("kernel", seen.name, frame)
                shape = rest[1] if len(rest) > 1 else named.get("local_work_size")
                if shape is None:
                    seen.launched(0, None)
                else:
                    in_groups = named.get("g_times_l")
                    groups = prod(size) // (1 if in_groups else prod(shape))
                    seen.launched(groups, tuple(shape))
                add(activity, called, self._queue(queue), event)
            return event

        return launch

    def _transferring(self, enqueue: Callable[..., Any], kind: Transfer) -> Callable[..., Any]:
        def transfer(*given: Any, **named: Any) -> Any:
            called = time.perf_counter_ns()
            result = enqueue(*given, **named)
            arguments = Arguments(given, named)
            category, name, blocking_at, count_bytes = kind.of(arguments)
            if activity := self._activity(category, name):
                event = result[1] if isinstance(result, tuple) else result
                # Dropping a transfer's own event waits for it, so that one must not be held.
                event = _cl.Event.from_int_ptr(event.int_ptr)
                blocking = blocking_at is not None and arguments.get(blocking_at, "is_blocking", 1)
                queue = self._queue(event.command_queue)
                self.log.add(activity, called, queue, event, bool(blocking), count_bytes(arguments))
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

    def _building(self, build: Callable[..., cl.Program], step: str) -> Callable[..., Any]:
        @functools.wraps(build)
        def building(*given: Any, **named: Any) -> cl.Program:
            called = time.perf_counter_ns()
            program = build(*given, **named)
            if (frame := _caller()) is not None:
                activity = self._called("build", step, frame)
                self.log.add(activity, called)
                arguments, files = Arguments(given, named), _scripts_on_stack()
                options = arguments.get(2 if step == "link" else 1, "options") or ""
                options = options if isinstance(options, str) else " ".join(map(str, options))
                if step == "link":
                    parts = [self._program(part) for part in arguments.get(1, "programs")]
                    seen = linked(parts, options, files)
                else:
                    seen = SeenProgram(_source_of(program), options, files)
                self._note(program, seen).builds.append(activity)
            return program

        return building

    def _create(self, program: cl.Program, name: str) -> cl.Kernel:
        called = time.perf_counter_ns()
        kernel = _cl.Kernel(program, name)
        returned = time.perf_counter_ns()
        if (frame := _caller()) is not None:
            if (key := (self._programs.get(program.int_ptr), name)) not in self._created:
                self._created[key] = self._called("compute", name, frame)
            made = Command(self._created[key], called, returned, threading.get_ident())
            self.run.creations.append(made)
        return kernel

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

    def _note(self, program: cl.Program, seen: SeenProgram) -> SeenProgram:
        self._builds.append((program, seen))
        self._programs[program.int_ptr] = seen
        return seen

    def _program(self, program: cl.Program) -> SeenProgram:
        """It may have been built before the capture began."""
        if seen := self._programs.get(program.int_ptr):
            return seen
        options = program.get_build_info(program.devices[0], cl.program_build_info.OPTIONS)
        return self._note(program, SeenProgram(_source_of(program), options, _scripts_on_stack()))

    def _kernel(self, kernel: cl.Kernel, queue: cl.CommandQueue) -> SeenKernel:
        program, name = self._program(cast(cl.Program, kernel.program)), kernel.function_name
        if (seen := self._kernels.get((program, name))) and seen.local_bytes <= 1:
            return seen  # asking costs as much as creating the kernel did
        seen = self._kernels.setdefault((program, name), SeenKernel(name, program))
        seen.local_bytes = max(seen.local_bytes, _memory(kernel, queue, _MEMORY.LOCAL_MEM_SIZE))
        seen.private_bytes = _memory(kernel, queue, _MEMORY.PRIVATE_MEM_SIZE)
        return seen


def _memory(kernel: cl.Kernel, queue: cl.CommandQueue, fact: Any) -> int:
    twin = _cl.Kernel.from_int_ptr(kernel.int_ptr)  # PyOpenCL keeps the first answer
    return twin.get_work_group_info(fact, queue.device)


def _source_of(program: cl.Program) -> str:
    # A program from PyOpenCL's cache of binaries has no source of its own.
    source = vars(program).get("_source") or program.source
    return source.decode(errors="replace") if isinstance(source, bytes) else source


@functools.cache
def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES) or "pyopencl invoker" in file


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
