"""From LLVM text to an object, and from an object to code in this process."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

import llvmlite.binding as llvm
from llvmlite.binding.orcjit import ResourceTracker

from ...base.errors import CompilerFault
from ..ir.compiling import compiling, hold_across_forks
from . import disk_cache, optimize
from .isa import Isa, host_isa

# `library[name]` is an address, valid while the library is referenced.
Library: TypeAlias = ResourceTracker
Objects: TypeAlias = bytes | Sequence[bytes]  # one, or several that call each other

_library_numbers = itertools.count()
# Generated code calls these for what has no instruction: libm, and conversions of float16.
_SUPPORT_LIBRARIES = ("libm.so.6", "libgcc_s.so.1")
# Any thread may take it, when the collector frees one of LLVM's objects.
hold_across_forks(llvm.ffi.lib._lock)


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    for option in optimize.LLVM_OPTIONS:
        llvm.set_option("lanescope", option)


def new_machine(isa: Isa, level: int = optimize.CODEGEN_LEVEL) -> llvm.TargetMachine:
    _initialize()
    reloc, model = ("pic", "small") if _has_jitlink(isa) else ("static", "jitdefault")
    return llvm.Target.from_triple(isa.triple).create_target_machine(
        isa.cpu, isa.flags, level, reloc=reloc, codemodel=model
    )


def _has_jitlink(isa: Isa) -> bool:
    """The older linker maps code and constants apart, so it needs addresses of 64 bits."""
    return "windows" not in isa.triple


@cache
def target_machine(isa: Isa) -> llvm.TargetMachine:
    return new_machine(isa)


@cache
def _toolchain() -> str:
    return f"{llvm.llvm_version_info} {Path(optimize.__file__).read_text(encoding='utf-8')}"


@compiling()
def compile_object(text: str, isa: Isa) -> tuple[bytes, bool]:
    """The object for LLVM text, and whether the disk cache had it."""
    key = disk_cache.key_of(_toolchain(), isa.triple, isa.cpu, isa.flags, text)
    if cached := disk_cache.fetch(key):
        return cached, True
    machine = target_machine(isa)
    # A context of its own frees the module's constants and debug locations afterwards.
    with llvm.create_context() as context, _parse(text, context) as module:
        module.triple, module.data_layout = isa.triple, str(machine.target_data)
        optimize.optimize(module, machine)
        object_code = machine.emit_object(module)
    disk_cache.store(key, object_code)
    return object_code, False


def _parse(text: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    try:
        module = llvm.parse_assembly(text, context)
        module.verify()
    except RuntimeError as error:
        raise CompilerFault(f"LLVM refused the generated code: {error}") from None
    return module


@cache
def _linker() -> llvm.LLJIT:
    for name in _SUPPORT_LIBRARIES:
        with contextlib.suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    machine, is_new = new_machine(host_isa()), _has_jitlink(host_isa())
    linker = llvm.create_lljit_compiler(machine, use_jit_link=is_new, suppress_errors=True)
    return keep_for_ever(linker)


def keep_for_ever(resource: llvm.ffi.ObjectRef) -> llvm.ffi.ObjectRef:
    """Spares it even at exit, when threads may still be running its code."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(resource))
    return resource


@compiling()
def link_alone(
    object_code: Objects,
    names: Iterable[str],
    symbols: Mapping[str, int],
    libraries: Iterable[Library] = (),
) -> Library:
    """Loads an object that needs only `symbols`, `libraries` and libc, and looks up `names`."""
    builder = llvm.JITLibraryBuilder()
    for each in [object_code] if isinstance(object_code, bytes) else object_code:
        builder.add_object_img(each)
    for library in libraries:
        builder.add_jit_library(library.name)
    builder.add_current_process()
    for name, address in symbols.items():
        builder.import_symbol(name, address)
    for name in names:
        builder.export_symbol(name)
    try:
        return builder.link(_linker(), f"lanescope{next(_library_numbers)}")
    except RuntimeError as error:
        raise CompilerFault(f"the generated code did not link: {error}") from None
