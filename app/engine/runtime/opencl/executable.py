"""A pipeline compiled for one device and one set of shapes: its kernels and its host code."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ....base.source import Site
from ...ir.expr import Op
from ...ir.pipeline import PipelineDef, Scalar, Shape
from ...ir.stmt import Block, Invoke, Produce, Stmt, walk
from ...lower import CPU_PASSES, run_passes
from ...lower.gpu import plan_for_device
from ...lower.shifting import Changes, build_movable
from ..arrays import HostArray
from ..compiled import Compiled, compile_program
from ..frames import Frame
from ..isa import isa_for
from ..pool import address_of
from .commands import Activity, logged
from .devices import Device
from .kernels import DeviceProgram
from .session import Detail, DeviceSession

if TYPE_CHECKING:
    from ..compiled import Compiled
_Step = tuple[str, list[int]]
_RUNTIME_PREFIX = "ls_device"


class DevicePipeline:
    def __init__(
        self,
        pipeline: PipelineDef,
        shapes: Sequence[Shape],
        values: Sequence[Scalar],
        device: Device,
        features: frozenset[str],
        changes: Changes = frozenset(),
    ) -> None:
        started = time.perf_counter()
        self.device = device
        site = Site(pipeline.outputs[0].span, pipeline.outputs[0].name)
        with logged(Activity("build", "lower", site)):
            self.scheduled, plan = build_movable(
                pipeline, shapes, values, changes, lambda each: plan_for_device(each, device.limits)
            )
        self.plan = plan
        self.program: DeviceProgram | None = None
        if plan.kernels:
            with logged(Activity("build", "build kernels", site, code_line=1)):
                self.program = DeviceProgram(plan, device)
        self._session = DeviceSession(pipeline, plan, self.program, device, site)
        # A host program that only launches kernels, one after another, needs no machine code.
        self._steps = _straight_steps(plan.host.body)
        self._callbacks: dict[str, Any] = {}
        self._frame: Frame | None = None
        self.host: Compiled | None = None
        if self._steps is None:
            with logged(Activity("build", "compile host code", site)):
                self.host = self._compile_host(features)
        self.compile_seconds = time.perf_counter() - started

    def run(
        self, arrays: Sequence[HostArray], values: Sequence[Scalar], detail: Detail | None = None
    ) -> None:
        """Returns once the device is done. Results stay there until the host asks for them."""
        with self.device.lock, self._session.running(arrays, values, detail) as with_internal:
            if self.host is not None:
                self._run_host(self.host, with_internal, values)
            for name, arguments in self._steps or ():
                self._session.serve(name, arguments)

    def release_memory(self) -> None:
        """The next run allocates it again."""
        with self.device.lock:
            self._session.release_memory()
            self._frame = None

    def _compile_host(self, features: frozenset[str]) -> Compiled:
        for stmt in walk(self.plan.host.body):
            if isinstance(stmt, Invoke) and stmt.function.startswith(_RUNTIME_PREFIX):
                words = [ctypes.c_int64] * len(stmt.args)
                signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *words)
                server = signature(_server(self._session, stmt.function))
                self._callbacks.setdefault(stmt.function, server)
        symbols = {name: address_of(callback) for name, callback in self._callbacks.items()}
        return compile_program(run_passes(self.plan.host, CPU_PASSES), isa_for(features), symbols)

    def _run_host(
        self, host: Compiled, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        if self._frame is None:
            self._frame = Frame(host, arrays, values)
        self._frame.set_call(arrays, values)
        self._frame.run()


def _server(session: DeviceSession, name: str) -> Callable[..., None]:
    return lambda thread, *arguments: session.serve(name, arguments)


def _straight_steps(body: Stmt) -> list[_Step] | None:
    steps = []
    for stmt in walk(body):
        if isinstance(stmt, Block | Produce):
            continue
        if not isinstance(stmt, Invoke) or not stmt.function.startswith(_RUNTIME_PREFIX):
            return None
        if any(arg.op is not Op.CONST for arg in stmt.args):
            return None
        steps.append((stmt.function, [arg.integer for arg in stmt.args]))
    return steps
