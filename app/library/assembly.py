"""Puts objects together as archives and programs: the library itself, and those that check it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ..engine.codegen.llvm import emit_llvm
from ..engine.lower import machine_passes, run_passes
from ..engine.runtime import jit
from ..libhalide.compiler import runtime_object
from .caller import compile_caller
from .interface import Interface
from .runtime import resource, runtime_objects, versioned_ir, write_headers
from .tables import CompiledVariant, LevelCode, constant_bytes, constant_file, tables_text
from .targets import Level, shared_target
from .toolchain import Toolchain
from .variants import Variant


def compile_variant(variant: Variant, level: Level, symbol: str) -> CompiledVariant:
    isa = level.isa
    program = run_passes(variant.program, machine_passes(isa.features))
    module = emit_llvm(program, isa.triple, isa.features)
    text = versioned_ir(module.whole.text.replace("void @ls_entry(", f"hidden void @{symbol}("))
    if level.tuned_for and level.machine == "x86_64":
        text = text.replace(
            "attributes #0 = {", f'attributes #0 = {{ "tune-cpu"="{level.tuned_for}"'
        )
    return CompiledVariant(variant, symbol, module, jit.compile_object(text, isa)[0])


class Assembler:
    def __init__(
        self,
        toolchain: Toolchain,
        interface: Interface,
        name: str,
        levels: Sequence[Level],
        has_halide: bool,
    ) -> None:
        self.toolchain, self.interface, self._name = toolchain, interface, name
        self._base, self._has_halide = levels[-1], has_halide
        self._runtime_target = shared_target(levels)
        write_headers(toolchain)
        for place, each in enumerate(interface.arguments):
            if each.constant:
                toolchain.write(constant_file(place), constant_bytes(each.constant)[0])

    def archive(self, levels: Sequence[LevelCode]) -> Path:
        name, general = self._name, levels[-1].general
        target = general.target if general else self._base.name
        members = {
            f"{name}.o": self.toolchain.compile(tables_text(self.interface, name, target, levels))
        }
        for code in levels:
            members |= {f"{each.symbol}.o": each.object_code for each in code.variants}
            if code.general:
                members[f"{code.general.name}.o"] = code.general.object_code
        members |= self._our_runtime
        if not self._base.has("no_runtime"):
            members |= self._halides_runtime
        return self.toolchain.archive(members)

    def program(self, archive: Path) -> Path:
        """For a `Caller`."""
        lacks_runtime = self._base.has("no_runtime")
        more = [self.toolchain.archive(self._halides_runtime)] if lacks_runtime else []
        return self.toolchain.link(self._caller, [archive, *more])

    @cached_property
    def _caller(self) -> bytes:
        return compile_caller(self.toolchain, self._name)

    @cached_property
    def _our_runtime(self) -> dict[str, bytes]:
        return runtime_objects(self.toolchain)

    @cached_property
    def _halides_runtime(self) -> dict[str, bytes]:
        if not self._has_halide:
            return {"lanescope_handlers.o": self.toolchain.compile_once(resource("handlers.c"))}
        return {"halide_runtime.o": runtime_object(self._runtime_target)}
