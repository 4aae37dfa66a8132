"""The `cpu` target: our compiler's code on this machine, vectorised and threaded."""

from __future__ import annotations

import weakref
from collections.abc import Hashable

from ....engine.runtime.compiled import Compiled
from ...calls import Call
from ...options import Options
from ..native import NativeTarget
from .executable import CpuExecutable


class CpuTarget(NativeTarget):
    def __init__(self, variant: str, options: Options) -> None:
        super().__init__(variant, options)
        self._keys: dict[Hashable, int] = {}
        self._by_code: weakref.WeakKeyDictionary[Compiled, int] = weakref.WeakKeyDictionary()

    def identify(self, call: Call) -> Hashable:
        """By the code and its source, so a pipeline that is built again keeps its recording."""
        compiled = call.launcher.compiled(call.shapes, call.values)
        if compiled not in self._by_code:
            code = hash(compiled.object_code), hash(tuple(compiled.module.sites))
            key = call.pipeline.name, call.shapes, code
            self._by_code[compiled] = self._keys.setdefault(key, len(self._keys))
        return self._by_code[compiled]

    def compile(self, call: Call, threads: int | None = None) -> CpuExecutable:
        call.launcher.release_memory()
        return CpuExecutable(call, call.launcher.compiled(call.shapes, call.values), threads)

    def serve(self, call: Call) -> float:
        return call.launcher.run_timed(call.arrays, call.values)


TARGET = CpuTarget
