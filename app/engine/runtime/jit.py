"""From LLVM text to an object, and from an object to code in this process."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from threading import Thread
from typing import TypeAlias

import llvmlite.binding as llvm
from llvmlite.binding.orcjit import ResourceTracker

from ...base.cores import usable_cores
from ...base.errors import CompilerFault
from ..codegen.llvm import IN_ORDER
from ..ir.compiling import compiling, hold_across_forks
from . import disk_cache, optimize
from .isa import Isa, host_isa

# `library[name]` is an address, valid while the library is referenced.
Library: TypeAlias = ResourceTracker
Objects: TypeAlias = bytes | Sequence[bytes]  # one, or several that call each other

_MOST_THREADS = 4  # parsing and optimising, a quarter of the work, take turns
_idle_machines: dict[Isa, list[llvm.TargetMachine]] = {}  # each serves one thread at a time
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
def _toolchain() -> str:
    return f"{llvm.llvm_version_info} {Path(optimize.__file__).read_text(encoding='utf-8')}"


def compile_object(text: str, isa: Isa) -> tuple[bytes, bool]:
    """The object for LLVM text, and whether the disk cache had it."""
    return compile_objects([text], isa)[0]


@compiling()
def compile_objects(texts: Sequence[str], isa: Isa) -> list[tuple[bytes, bool]]:
    """Those that the disk cache lacks are compiled side by side."""
    keys = {t: disk_cache.key_of(_toolchain(), isa.triple, isa.cpu, isa.flags, t) for t in texts}
    cached = {text: found for text, key in keys.items() if (found := disk_cache.fetch(key))}
    _initialize()
    missing = sorted(keys.keys() - cached.keys(), key=len, reverse=True)
    made = _compile_all([text for text in missing if not text.startswith(IN_ORDER)], isa)
    if in_order := [text for text in missing if text not in made]:
        with _unscheduled():
            made |= _compile_all(in_order, isa)
    for text, object_code in made.items():
        disk_cache.store(keys[text], object_code)
    return [(cached.get(text) or made[text], text in cached) for text in texts]


def _compile_all(texts: Sequence[str], isa: Isa) -> dict[str, bytes]:
    """On plain threads: an executor's fork hooks would take their locks in the wrong order."""
    pending, made = list(reversed(texts)), dict[str, bytes]()

    def work() -> None:
        with contextlib.suppress(IndexError, CompilerFault):  # the last line meets a fault again
            while text := pending.pop():
                made[text] = _compile(text, isa)

    with contextlib.ExitStack() as running:
        with contextlib.suppress(RuntimeError):  # no thread starts while Python exits
            for _ in range(1, min(len(texts), usable_cores(), _MOST_THREADS)):
                (helper := Thread(target=work)).start()
                running.callback(helper.join)
        running.callback(pending.clear)
        work()
    return {text: made.get(text) or _compile(text, isa) for text in texts}


def _compile(text: str, isa: Isa) -> bytes:
    try:
        machine = _idle_machines.setdefault(isa, []).pop()
    except IndexError:
        machine = new_machine(isa)
    # A context of its own frees the module's constants and debug locations afterwards.
    with llvm.create_context() as context, _parse(text, context) as module:
        module.triple, module.data_layout = isa.triple, str(machine.target_data)
        optimize.optimize(module, machine)
        object_code = _emit_object(module, machine)
    _idle_machines[isa].append(machine)
    return object_code


def _emit_object(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> bytes:
    """As `machine.emit_object`, without the one lock that llvmlite holds around every call.

    LLVM allows threads that each have their own context and machine.
    """
    library = llvm.ffi.lib
    with llvm.ffi.OutputString() as error:
        buffer = library.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)
        if not buffer:
            raise CompilerFault(f"LLVM made no object: {error}")
    try:
        start, size = library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


@contextlib.contextmanager
def _unscheduled() -> Iterator[None]:
    """LLVM has no such switch for one module or one function."""
    llvm.set_option("lanescope", "--enable-misched=false")
    try:
        yield
    finally:
        llvm.set_option("lanescope", "--enable-misched=true")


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
