"""Compiles a Func as `realize` would, and returns what the compiler made of it."""

from collections import Counter

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.expr import postorder
from lanescope.engine.ir.program import LoweredProgram
from lanescope.engine.ir.stmt import expressions, walk
from lanescope.engine.lower import lower, machine_passes, run_passes
from lanescope.engine.runtime import compiled
from lanescope.engine.runtime.disassembly import disassemble
from lanescope.engine.runtime.isa import Isa, host_isa
from lanescope.halide.internal import call_of

from tests.support.avx512 import emulate

SSE4 = frozenset({"sse2", "ssse3", "sse4.1"})
AVX2 = SSE4 | {"avx", "avx2", "fma"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512vl", "avx512dq", "avx512vbmi"}
VNNI = AVX512 | {"avx512vnni"}


def lowered(func, sizes, features=None):
    """With `features`, the passes for that CPU run too."""
    call = call_of(func, [hl.Buffer(type, sizes) for type in func.types()])
    program = lower(call.pipeline, [array.shape for array in call.arrays], call.values)
    return program if features is None else run_passes(program, machine_passes(features))


def run_at_level(features, monkeypatch):
    """Makes `realize` compile for exactly these features. Without AVX-512, that is emulated."""
    host = host_isa()
    if features <= host.features:
        monkeypatch.setattr(compiled, "isa_for", lambda _: Isa(host.triple, "x86-64", features))
    elif host.features >= AVX2:
        emulate(features, monkeypatch.setattr)
    else:
        pytest.skip(f"this CPU lacks {min(features - host.features)}")


def instructions(func, sizes, features):
    """How often each instruction stands in the x86 code for these features."""
    isa = Isa("x86_64-unknown-linux-gnu", "x86-64", features)
    code = compiled.cross_compile(lowered(func, sizes), isa).object_code
    lines = disassemble(code).text.lines
    return Counter(line.split()[0] for line in lines if line.startswith(" "))


def statements(program, kind):
    return [stmt for stmt in walk(getattr(program, "body", program)) if isinstance(stmt, kind)]


def nodes(stmt, op):
    stmt = stmt.body if isinstance(stmt, LoweredProgram) else stmt
    roots = [e for each in walk(stmt) for e in expressions(each)]
    return [e for e in postorder(roots) if e.op is op]


def result(func, sizes):
    output = hl.Buffer(func.type(), sizes)
    func.realize(output)
    return np.array(output)


def noise(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
