"""After an edit, LLVM compiles only the parallel stages whose code has changed."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.base.errors import CompilerFault
from lanescope.engine.runtime import jit
from lanescope.engine.runtime.disassembly import can_disassemble, disassemble_compiled
from lanescope.engine.runtime.isa import host_isa

from tests.support.lowering import noise

x, y, yi = hl.vars("x y yi")
PIXELS = noise((64, 200), np.uint8).astype(np.float32)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LANESCOPE_CACHE_DIR", str(tmp_path))


def blurs(gains=(1, 1, 1, 1), strips=(8, 8, 8, 8), names="abcd"):
    """Each stage keeps rows of its own in each thread. Gives the output, and what NumPy makes."""
    stage, wanted = hl.Func("source"), PIXELS
    stage[x, y] = hl.Buffer(PIXELS, "pixels")[x, y]
    for name, gain, strip in zip(names, gains, strips, strict=True):
        rows, last, stage = hl.Func(f"{name}_rows"), stage, hl.Func(name)
        rows[x, y] = sum(last[x + d, y] for d in range(8))
        stage[x, y] = (rows[x, y] + rows[x, y + 1]) * (gain / 16)
        stage.compute_root().split(y, y, yi, strip).parallel(y).vectorize(x, 8).unroll(x, 3)
        rows.compute_at(stage, y).vectorize(x, 8).unroll(x, 3)
        across = sum(np.roll(wanted, -d, 1) for d in range(8))
        wanted = (across + np.roll(across, -1, 0)) * (gain / 16)
    return stage, wanted[:48, :144]


def compiled(compiles, **edits):
    output, wanted = blurs(**edits)
    assert np.allclose(output.realize([144, 48]), wanted, rtol=1e-5)
    return compiles[-1]


@pytest.mark.parametrize(
    "edit",
    [
        {"gains": (1, 3, 1, 1)},
        {"strips": (8, 24, 8, 8)},  # so each thread needs more memory
        {"names": "aecd"},
    ],
    ids=["algorithm", "schedule", "name"],
)
def test_an_edit_of_one_stage_spares_the_others(compiles, edit):
    first = compiled(compiles)
    assert (len(first.objects), first.from_disk) == (5, 0)
    second = compiled(compiles, **edit)
    pairs = zip(second.exports[:-1], second.objects, strict=False)
    changed = [name for name, code in pairs if code not in first.objects]
    assert changed == [second.exports[1]] and second.from_disk >= 3


@pytest.mark.skipif(not can_disassemble(host_isa().triple), reason="it reads ELF")
def test_each_parts_instructions_lead_to_its_own_funcs(compiles):
    compiled(compiles)
    code = compiled(compiles, gains=(1, 1, 5, 1))
    assembly = disassemble_compiled(code)
    for name, stage in zip(code.exports, "abcd", strict=False):
        own = [one for one in assembly.instructions if one.function == name]
        assert {one.site.within for one in own if one.site} == {stage, f"{stage}_rows"}
    offsets = [one.offset for one in assembly.instructions]
    assert offsets == sorted(set(offsets))


def test_parts_that_compile_side_by_side_give_the_same_objects(compiles, monkeypatch):
    monkeypatch.setenv("LANESCOPE_CACHE_DIR", "")
    monkeypatch.setattr(jit, "usable_cores", lambda: 4)
    code = compiled(compiles)
    texts = [part.text for part in code.module.parts]
    assert code.objects == [jit.compile_object(text, code.isa)[0] for text in texts]
    with pytest.raises(CompilerFault, match="LLVM refused"):
        jit.compile_objects([*texts, "define i32 @f() {\n  ret i64 1\n}"], code.isa)
