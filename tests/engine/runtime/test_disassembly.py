import ctypes
import linecache

import lanescope.halide as hl
import pytest
from lanescope.engine.codegen.llvm import ENTRY
from lanescope.engine.launcher import Launcher
from lanescope.engine.runtime.decoding import decode
from lanescope.engine.runtime.disassembly import disassemble_compiled
from lanescope.halide.internal import call_of


@pytest.fixture(scope="module")
def compiled():
    x, y = hl.Var("x"), hl.Var("y")
    root, f = hl.Func("root"), hl.Func("f")
    root[x, y] = hl.sqrt(hl.f32(x + y))
    f[x, y] = root[x, y] / 3.5 + 1 / root[x + 1, y]
    call = call_of(f.vectorize(x, 8).parallel(y), [hl.Buffer(hl.Float(32), [800, 4])])
    return Launcher(call.pipeline).compiled([array.shape for array in call.arrays], call.values)


@pytest.fixture(scope="module")
def code(compiled):
    return disassemble_compiled(compiled)


def test_an_instruction_leads_to_its_expression(code):
    roots = [one for one in code.instructions if "sqrtps" in code.text.lines[one.line - 1]]
    assert roots
    for one in roots:
        span = one.site.span
        text = linecache.getline(span.file, span.line)[span.column : span.end_column]
        assert (text, one.site.func, one.site.within) == ("hl.sqrt(hl.f32(x + y))", "root", "f")
        assert code.text.sites[one.line - 1] == one.site


def test_calls_and_jumps_are_named(code, compiled):
    lines = [line.strip() for line in code.text.lines]
    assert "call ls_parallel_for" in lines
    assert set(code.functions) == {ENTRY, *compiled.module.tasks}
    targets = {line.split()[-1] for line in lines if line.startswith("j")}
    assert targets
    assert all(f"{target}:" in lines for target in targets)


def test_it_is_the_code_that_runs(code, compiled):
    base = compiled.entry - code.functions[ENTRY].start
    for one in code.instructions:
        if one.symbol is None:  # the linker has filled in the others
            in_memory = ctypes.string_at(base + one.offset, one.decoded.size)
            assert decode("EM_X86_64", in_memory, one.offset)[0].text(None) == one.decoded.text(
                None
            )
