"""Memory that holds machine code, and an assembler for the fixed routines."""

from __future__ import annotations

import contextlib
import mmap
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from ....base.errors import LanescopeError


@cache
def host_features() -> frozenset[str]:
    return frozenset(name for name, on in llvm.get_host_cpu_features().items() if on)


def map_memory(size: int, *, executable: bool = False, huge: bool = False) -> np.ndarray:
    """Zeroed bytes that start a page, and cost nothing until they are touched."""
    protection = mmap.PROT_READ | mmap.PROT_WRITE | (mmap.PROT_EXEC if executable else 0)
    try:
        mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=protection)
    except OSError as error:
        kind = "executable memory" if executable else "memory"
        cause = f"the simulator cannot get {size / 2**20:.0f} MiB of {kind}: {error.strerror}"
        raise LanescopeError(cause) from None
    if huge and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # a kernel without huge pages
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(mapping, np.uint8)


def address_of(array: np.ndarray) -> int:
    return int(array.ctypes.data)


@cache
def assemble(text: str) -> bytes:
    """The bytes of position-independent Intel-syntax assembly. LLVM aborts on a mistake in it."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    lines = [".intel_syntax noprefix", ".text", *text.splitlines()]
    quoted = (line.replace("\\", "\\5C") for line in lines)
    module = llvm.parse_assembly("\n".join(f'module asm "{line}"' for line in quoted))
    machine = llvm.Target.from_triple("x86_64-unknown-linux-gnu").create_target_machine()
    sections = llvm.ObjectFileRef.from_data(machine.emit_object(module)).sections()
    return next(bytes(section.data()) for section in sections if section.is_text())
