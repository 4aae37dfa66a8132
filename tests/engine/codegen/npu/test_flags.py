import itertools

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.codegen.npu.isa import Opcode, Unit
from lanescope.engine.sim.npu.simulation import DeadlockError, RaceError

from tests.support.npu import VTCM, Bench

VALUES = np.arange(1, 2049, dtype=np.float32)
PAIRS = [
    *itertools.permutations((Unit.MTE2, Unit.VECTOR)),
    *itertools.permutations((Unit.VECTOR, Unit.MTE3)),
]


def squares(slots=2, **core):
    x, xi = hl.vars("x xi")
    loaded, result, stored = hl.Func("loaded"), hl.Func("result"), hl.Func("stored")
    loaded[x] = hl.Buffer(VALUES)[x]
    result[x] = loaded[x] * loaded[x]
    stored[x] = result[x]
    stored.split(x, x, xi, 256)
    for stage in (loaded, result.vectorize(x, 64)):
        stage.compute_at(stored, x).store_in(VTCM).hoist_storage_root().ring_buffer(slots)
    return Bench(stored, np.zeros_like(VALUES), **core)


def is_flag(source, target, opcodes=(Opcode.SET_FLAG, Opcode.WAIT_FLAG)):
    return lambda each: each.opcode in opcodes and each.detail[:2] == (source, target)


@pytest.mark.parametrize("slots", [1, 2, 3])
@pytest.mark.parametrize("core", [{}, {"flag_ids": 1}, {"flag_ids": 2}, {"queue_depth": 1}])
def test_the_flags_suffice_on_any_machine(slots, core):
    bench = squares(slots, **core)
    bench.run()
    np.testing.assert_array_equal(bench.output, VALUES**2)
    flags = [e.detail for e in bench.kernel.instructions if e.opcode is Opcode.SET_FLAG]
    assert max(flag.id for flag in flags) < bench.machine.core.flag_ids


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_without_any_one_flag_a_race_is_reported(source, target):
    bench = squares()
    bench.remove(is_flag(source, target))
    with pytest.raises(RaceError) as raised:
        bench.run()
    buffer = "loaded" if Unit.MTE2 in (source, target) else "result"
    assert f"a race on `{buffer}`" in raised.value.cause
    assert raised.value.span.file == __file__
    first, second = raised.value.remedy.splitlines()
    assert f"{source.name}: " in first and f"{target.name}: " in second


def test_one_token_too_many_is_a_race():
    bench = squares()
    prime = next(filter(is_flag(Unit.VECTOR, Unit.MTE2), bench.kernel.instructions))
    bench.kernel.instructions.insert(0, type(prime)(**vars(prime)))
    with pytest.raises(RaceError, match="loaded"):
        bench.run()


def test_an_undetected_race_gives_the_wrong_answer():
    bench = squares()
    bench.remove(is_flag(Unit.MTE2, Unit.VECTOR))
    bench.run(detects_races=False)
    assert (bench.output != VALUES**2).mean() > 0.5


def test_the_scalar_unit_races_too():
    x, r = hl.Var("x"), hl.RDom([(1, 63)])
    total = hl.Func("total")
    total[x] = hl.Buffer(VALUES)[x]
    total[r.x] += total[r.x - 1]
    bench = Bench(total, np.zeros(64, np.float32))
    bench.run()
    np.testing.assert_array_equal(bench.output, VALUES[:64].cumsum())
    bench.remove(is_flag(Unit.MTE3, Unit.SCALAR))
    with pytest.raises(RaceError, match="a race on `total`"):
        bench.run()


@pytest.mark.parametrize("queue_depth", [2, 1000])
def test_a_deadlock_names_the_waiting_instructions(queue_depth):
    bench = squares(queue_depth=queue_depth)
    bench.remove(is_flag(Unit.MTE2, Unit.VECTOR, [Opcode.SET_FLAG]))
    with pytest.raises(DeadlockError) as raised:
        bench.run()
    assert "VECTOR: wait_flag MTE2 -> VECTOR, 0" in str(raised.value)
    assert ("MTE3: wait_flag VECTOR -> MTE3, 0" in str(raised.value)) == (queue_depth > 2)


def test_a_parallel_loop_shares_no_flag_with_the_loop_around_it():
    x, y, z = hl.vars("x y z")
    source, plane, f = hl.Buffer(VALUES.reshape(2, 16, 64)), hl.Func("plane"), hl.Func("f")
    plane[x, y, z] = source[x, y, z] + 1
    f[x, y, z] = plane[x, y, z] * 2
    f.vectorize(x, 64)
    plane.compute_at(f, z).vectorize(x, 64).parallel(y)
    bench = Bench(f, np.zeros((2, 16, 64), np.float32))
    bench.run()
    np.testing.assert_array_equal(bench.output.ravel(), (VALUES + 1) * 2)
