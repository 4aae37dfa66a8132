"""The objects that every library holds: the thread pool, and the C in resources/library."""

from __future__ import annotations

import ctypes
import hashlib
import re
from functools import cache
from importlib.resources import files

from ..engine.runtime import jit
from ..engine.runtime.isa import isa_named
from ..engine.runtime.pool_ir import runtime_text
from ..engine.runtime.records import MAX_THREADS, CallRecord, JobRecord, Part, PoolRecord, Thread
from .toolchain import Toolchain

_SOURCES = ("dispatch.c", "threads.c")
_IN_PLACE_OF_PYTHON = {
    "PyThread_acquire_lock": "ls_sleep",
    "PyThread_release_lock": "ls_wake",
    "PyThread_get_thread_native_id": "ls_native_id",
    "python_value": "ls_on_value",
    "python_message": "ls_on_message",
}
_C_TYPES: dict[type, str] = {ctypes.c_int64: "int64_t", ctypes.c_void_p: "void *"}


def resource(name: str) -> str:
    return (files("lanescope.resources") / "library" / name).read_text(encoding="utf-8")


def versioned_c(text: str) -> str:
    return re.sub(r"\bls_", _prefix(), text)


def versioned_ir(text: str) -> str:
    return text.replace("@ls_", f"@{_prefix()}")


def write_headers(toolchain: Toolchain) -> None:
    toolchain.write("abi.h", resource("abi.h"))
    toolchain.write("library.h", versioned_c(resource("library.h")))
    toolchain.write("records.h", _records())


def runtime_objects(toolchain: Toolchain) -> dict[str, bytes]:
    """By their names in an archive."""
    isa = isa_named(frozenset({"arm" if toolchain.machine == "aarch64" else "x86"}))
    objects = {"lanescope_pool.o": jit.compile_object(versioned_ir(_pool(isa.triple)), isa)[0]}
    for name in _SOURCES:
        objects[f"lanescope_{name[:-2]}.o"] = toolchain.compile_once(versioned_c(resource(name)))
    return objects


def dispatch_symbol() -> str:
    return versioned_c("ls_dispatch")


def _pool(triple: str) -> str:
    text = runtime_text(triple)
    for theirs, ours in _IN_PLACE_OF_PYTHON.items():
        text = text.replace(f"@{theirs}(", f"@{ours}(")
    text = re.sub(r"^define (?!internal)(external )?", "define weak_odr hidden ", text, flags=re.M)
    return text.replace("@ls_pool = global", "@ls_pool = weak_odr hidden global")


def _records() -> str:
    lines = [f"enum {{ MAX_THREADS = {MAX_THREADS} }};"]
    names = dict(_C_TYPES)
    for record in (Thread, CallRecord, Part, JobRecord, PoolRecord):
        names[record] = f"struct {record.__name__.removesuffix('Record')}"
        lines.append(f"{names[record]} {{")
        for name, kind, *_ in record._fields_:
            if issubclass(kind, ctypes.Array):
                kind, name = kind._type_, f"{name}[{kind._length_}]"  # type: ignore[assignment]
            lines.append(f"    {names[kind]} {name};")
        lines.append("};")
    return "\n".join([*lines, ""])


@cache
def _prefix() -> str:
    texts = [_pool("x86_64"), _records(), *map(resource, ("library.h", *_SOURCES))]
    return f"lanescope_{hashlib.sha256(''.join(texts).encode()).hexdigest()[:8]}_"
