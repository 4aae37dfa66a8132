"""Long chains of float arithmetic: their constants are joined, and their steps take turns."""

import re
from itertools import groupby

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.codegen.llvm import IN_ORDER, emit_llvm
from lanescope.engine.ir.expr import Op
from lanescope.engine.runtime.compiled import cross_compile
from lanescope.engine.runtime.disassembly import disassemble
from lanescope.engine.runtime.isa import Isa

from tests.support.lowering import AVX2, instructions, lowered, nodes, result

x = hl.Var("x")
ISA = Isa("x86_64-unknown-linux-gnu", "x86-64-v3", AVX2)
VALUES = np.linspace(-1, 1, 256, dtype=np.float32)


def mapped(function, lanes=8):
    f = hl.Func("f")
    f[x] = function(hl.Buffer(VALUES)[x])
    return f.vectorize(x, lanes)


def operations(f):
    stmt = lowered(f, [256]).body
    return sum(e.type.is_float for op in (Op.ADD, Op.SUB, Op.MUL) for e in nodes(stmt, op))


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda v: v + 1.5 + 2.25, 1),
        (lambda v: 8.0 + (v - 1.5), 1),
        (lambda v: v * 255.0 / 4.0, 1),
        (lambda v: ((v * 2.0 + 1.0) * 0.25 + 0.125) / 1.5, 2),
        (lambda v: (v - 0.5) * 3.0, 2),  # which is exactly zero at 0.5
        (lambda v: 2.0 - (v + 1.0), 2),
    ],
)
def test_constants_are_joined(function, count):
    assert operations(mapped(function)) == count
    np.testing.assert_allclose(result(mapped(function), [256]), function(VALUES), atol=1e-6)


def test_strict_floats_and_constants_that_cancel_keep_their_rounding():
    assert operations(mapped(lambda v: hl.strict_float(v + 1.5 + 2.25))) == 2
    rounded = mapped(lambda v: v * 8.0 + 12582912.0 - 12582912.0)
    assert np.array_equal(result(rounded, [256]), np.round(VALUES * 8))
    huge = 2.0**100
    assert np.array_equal(
        result(mapped(lambda v: v / huge / 2.0**20 * huge * huge), [256]) > 0, VALUES > 0
    )


def polynomial(v, steps=24):
    total = v
    for step in range(steps):
        total = total * v + (step + 1) / 32
    return total


def test_the_chains_of_a_wide_vector_take_turns():
    f = mapped(polynomial, 32)
    lines = disassemble(cross_compile(lowered(f, [256]), ISA).object_code).text.lines
    written = re.findall(r"vfmadd\w+ (ymm\d+)", "\n".join(lines))
    longest = max(len(list(run)) for _, run in groupby(written))
    assert len(written) == 4 * 24 and longest <= 2
    np.testing.assert_allclose(result(f, [256]), polynomial(VALUES), atol=1e-4)


@pytest.mark.parametrize(("steps", "lanes"), [(24, 8), (4, 32), (24, 128)])
def test_llvm_orders_one_chain_short_ones_and_those_that_overfill_the_registers(steps, lanes):
    f = mapped(lambda v: polynomial(v, steps), lanes)
    assert not emit_llvm(lowered(f, [256]), ISA.triple, AVX2).whole.text.startswith(IN_ORDER)


def test_a_wide_vector_is_rectified_by_one_instruction_a_register():
    f = mapped(lambda v: hl.max(v, 0.0), 32)
    counts = instructions(f, [256], AVX2)
    assert counts["vmaxps"] and not counts["vandps"]
    g = hl.Func()
    g[x] = hl.max(hl.Buffer(np.array([np.nan, -1, 2, 0] * 8, "f4"))[x], 0.0)
    assert result(g.vectorize(x, 32), [32]).tolist() == [0, 0, 2, 0] * 8
