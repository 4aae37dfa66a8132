"""The timing model, compiled by numba. It allocates nothing and keeps all its state in records.

Importing numba takes longer than most simulations, so the kernel is kept as a plain object file.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from .....base.errors import LanescopeError
from .....base.files import write_atomically
from ....ir.compiling import compiling
from ....runtime import disk_cache, jit
from ....runtime.isa import host_isa

Kernel = Callable[[int, int, int, int, int, int], int]  # as `pipeline.advance`
_ENTRY = "advance"
_HERE = Path(__file__).parent


@cache
def load_kernel() -> Kernel:
    library = jit.keep_for_ever(jit.link_alone(_kept_object(), [_ENTRY], {}))
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(library[_ENTRY])


def _kept_object() -> bytes:
    """Beside the bytecode where that can be written, since it depends on nothing of the user's."""
    isa = host_isa()
    sources = [*sorted(_HERE.glob("*.py")), *sorted((_HERE.parent / "model").glob("*.py"))]
    key = disk_cache.key_of(isa.cpu, isa.flags, *(path.read_text("utf-8") for path in sources))
    path = _HERE / "__pycache__" / f"kernel-{key[:16]}.o"
    with contextlib.suppress(OSError):
        return path.read_bytes()
    object_code = disk_cache.fetch(key) or _compile()
    try:
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, object_code)
    except (OSError, LanescopeError):
        disk_cache.store(key, object_code)
    return object_code


def _compile() -> bytes:
    from numba import cfunc

    from .pipeline import advance

    signature = "int64(int64, int64, int64, int64, int64, int64)"
    options: dict[str, Any] = {"_nrt": False}  # no counting of references
    compiled = cfunc(signature, **options)(advance)
    with compiling(), llvm.parse_assembly(compiled.inspect_llvm()) as module:
        module.get_function(compiled.native_name).name = _ENTRY
        return jit.new_machine(host_isa()).emit_object(module)
