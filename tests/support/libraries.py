"""Calls static libraries with Halide's convention: from a shared library, or from a C program."""

import ctypes
import shutil
import subprocess
import tempfile
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64
from ctypes import c_void_p as pointer
from pathlib import Path

import numpy as np
import pytest
from lanescope.engine.interception import intercepting
from lanescope.library.assembly import Assembler, compile_variant
from lanescope.library.caller import Caller
from lanescope.library.interface import Interface
from lanescope.library.tables import LevelCode
from lanescope.library.targets import levels_of
from lanescope.library.toolchain import Toolchain
from lanescope.library.variants import lower_variant
from lanescope.profiler.calls import Call

needs_arm = pytest.mark.skipif(
    not all(map(shutil.which, ["qemu-aarch64", "aarch64-linux-gnu-gcc"])),
    reason="needs qemu-user and gcc-aarch64-linux-gnu",
)
# Counts Halide's allocations, which our code never makes, and keeps the latest error.
_WATCHER = """
#include <stdlib.h>
#include <string.h>
int allocations;
char last_error[4096];
void *last_context;
void *halide_malloc(void *_, size_t size) { return allocations++, aligned_alloc(128, size + 128); }
void halide_free(void *context, void *memory) { free(memory); }
void halide_error(void *user, const char *text) { last_context = user, strcpy(last_error, text); }
"""


class Type(Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class Buffer(Structure):
    _fields_ = (
        ("device", c_uint64),
        ("interface", pointer),
        ("host", pointer),
        ("flags", c_uint64),
        ("type", Type),
        ("dimensions", c_int32),
        ("dim", pointer),
        ("padding", pointer),
    )

    @classmethod
    def of(cls, data, mins=(0, 0, 0)):
        type = Type("iuf".index(data.dtype.kind), 8 * data.itemsize, 1)
        made = cls(host=data.ctypes.data, type=type, dimensions=data.ndim)
        fields = zip(mins, data.shape[::-1], data.strides[::-1], strict=False)
        made.shape = np.array([(low, n, s // data.itemsize, 0) for low, n, s in fields], np.int32)
        made.data, made.dim = data, made.shape.ctypes.data
        return made


class _Argument(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int32),
        ("dimensions", c_int32),
        ("type", Type),
        ("scalars", pointer * 4),
        ("estimates", POINTER(POINTER(c_int64))),
    )

    def described(self):
        size, type = -(-self.type.bits // 8), bytes(self.type)
        scalars = [each and ctypes.string_at(each, size) for each in self.scalars]
        listed = self.estimates[: 2 * self.dimensions] if self.estimates else []
        estimates = [each[0] if each else None for each in listed]
        return self.name.decode(), self.kind, self.dimensions, type, scalars, estimates


class _Metadata(Structure):
    _fields_ = (
        ("version", c_int32),
        ("count", c_int32),
        ("arguments", POINTER(_Argument)),
        ("target", c_char_p),
        ("name", c_char_p),
    )


class Linked:
    def __init__(self, archive):
        self.name, path = archive.stem, archive.with_suffix(".so")
        words = ["-shared", "-fPIC", "-Wl,-Bsymbolic,-z,defs", f"-Wl,-u,{self.name}_argv"]
        command = ["gcc", *words, "-xc", "-", "-xnone", archive, "-lm", "-o", path]
        subprocess.run(command, input=_WATCHER.encode(), check=True)
        self.library = ctypes.CDLL(str(path))

    def __call__(self, *arguments):
        """Takes Buffers, scalars of ctypes, and None for a null buffer."""
        allocations = c_int32.in_dll(self.library, "allocations")
        text = (ctypes.c_char * 4096).in_dll(self.library, "last_error")
        allocations.value, text.value = 0, b""
        table = [None if each is None else ctypes.addressof(each) for each in arguments]
        status = self.library[f"{self.name}_argv"]((pointer * len(table))(*table))
        self.ran_halide, self.error = allocations.value > 0, text.value.decode()
        return status

    @property
    def arguments(self):
        function = self.library[f"{self.name}_metadata"]
        function.restype = POINTER(_Metadata)
        metadata = function().contents
        assert (metadata.version, metadata.name.decode()) == (1, self.name)
        return [each.described() for each in metadata.arguments[: metadata.count]]


class _Libraries:
    features = frozenset()

    def __init__(self, target):
        self.levels = levels_of([target])

    def take(self, launcher, arrays, values):
        call, (level,) = Call(launcher, arrays, values), self.levels
        interface = Interface(call, None, has_context=False)
        case = interface.case_of(call)
        code = compile_variant(lower_variant(interface, case, False), level, "variant")
        with tempfile.TemporaryDirectory() as folder:
            toolchain = Toolchain(level.machine, Path(folder))
            assembler = Assembler(toolchain, interface, "pipeline", self.levels, has_halide=False)
            program = assembler.program(assembler.archive([LevelCode(level, None, [code])]))
            with Caller(toolchain, program, interface, [case]) as caller:
                for array, result in zip(call.outputs, caller.outputs(), strict=True):
                    array.data[...] = result


def running_libraries(target):
    """Meanwhile each call is built into a library for that target, which a C program runs."""
    return intercepting(_Libraries(target))
