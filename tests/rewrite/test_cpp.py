"""The writer, on C++."""

import re
import subprocess
import sys
import textwrap

import pytest
from lanescope.profiler.findings.fixes import Steps, fix
from lanescope.profiler.options import Options
from lanescope.programs import Program, run_program
from lanescope.rewrite.menu import menu_entries
from lanescope.rewrite.source import cpp_statements
from lanescope.rewrite.trials import try_fixes
from lanescope.schedule.directive import LoopArg

GENERATOR = """\
#include "Halide.h"

class Levels : public Halide::Generator<Levels> {
public:
    Input<Buffer<float, 2>> input{"input"};
    Output<Buffer<float, 2>> output{"output"};

    void generate() {
        level[0](x, y) = Halide::BoundaryConditions::repeat_edge(input)(x, y);
        for (int j = 1; j < 3; j++) {
            level[j](x, y) = blurred(level[j - 1])(x, y) * 0.5f;
        }
        RDom r(0, 2);
        output(x, y) = maximum(level[2](x + r, y));
        input.set_estimates({{0, 64}, {0, 32}});
        output.set_estimates({{0, 64}, {0, 32}});
    }

    void schedule();

private:
    Func blurred(Func source) {
        Var x, y;
        Func across;
        across(x, y) = source(x - 1, y) + source(x + 1, y);
        return across;
    }

    Var x, y;
    Func level[3];
};

void Levels::schedule() {
    // The GPU's schedule stays.
    if (get_target().has_gpu_feature()) {
        output.gpu_blocks(y);
    }
}

struct Untyped : Halide::Generator<Untyped> {
    Input<Buffer<void, 1>> from{"from"};
    Output<Buffer<void, 1>> to{"to"};
    void generate() { to = from; }
};

HALIDE_REGISTER_GENERATOR(Levels, levels)
HALIDE_REGISTER_GENERATOR(Untyped, fails_first)
"""
SCHEDULE = """\
import halide as hl


def schedule(funcs):
    output, across = funcs["output"], funcs["across#2"]
    x, y = output.args()
    output.parallel(y).vectorize(x, 16, hl.TailStrategy.GuardWithIf)
    across.compute_at(output, y).unroll(across.args()[0], 2)
    funcs["maximum"].compute_at(output, y)
    funcs["level[1]"].compute_root()
    funcs["level[0]"].compute_root().parallel(y)
"""
PROGRAM = """\
#include "Halide.h"
#include <fstream>
using namespace Halide;

Func squared(Func source, Var x, Var y) {
    Func f;
    f(x, y) = source(x, y) * source(x, y);
    return f;
}

int main() {
    std::ofstream results("results.txt", std::ios::app);
    results << "ran" << std::endl;
    Var x, y;
    Func ramp, out;
    ramp(x, y) = cast<float>(x + y);
    Func square = squared(ramp, x, y);
    out(x, y) = sqrt(square(x, y));
    Buffer<float> result = out.parallel(y).realize({64, 32});
    results << result(1, 2) << std::endl;
}
"""
REDUCTION = 'RDom r(0, 3);\n    out(x, y) = sum(square(x + r, y), "total");'
EXACT_SCHEDULE = """\
def schedule(funcs):
    out, shape = funcs["out"], funcs["out"].output_buffer()
    funcs["total"].compute_at(out, out.args()[1])
    out.specialize((shape.width() == 64) & (shape.height() == 32))
"""


def apply(folder, text, schedule, *more, encoding="utf-8"):
    pytest.importorskip("halide")
    (folder / "case.cpp").write_text(text, encoding)
    (folder / "fast.py").write_text(schedule)
    command = [sys.executable, "-m", "lanescope", "apply", "case.cpp", *more]
    command += ["--schedule", "fast.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return (folder / "case.cpp").read_text(encoding)


def test_statements_nest_as_a_compiler_would_read_them():
    text = """
    struct A : B { public: A() : v{1} {} int f() const { if (n) g(); else if (m) { h(); } } };
    auto k = [&](int) { do x(); while (y); /* ; */ return "}"; };
    """
    kind, function = cpp_statements.parse("a.cpp", text).root.blocks[0]
    assert [(each.kind, each.name) for each in kind.inside()] == [("scope", "A"), ("scope", "f")]
    branches = list(list(kind.inside())[-1].inside())
    assert [each.test for each in branches if each.kind == "if"] == ["n", "m"]
    assert [each.kind for each in function.inside()] == ["loop", "simple", "jump"]


def test_a_schedule_goes_into_a_generators_schedule_method_beside_its_gpu_branch(tmp_path):
    written = apply(tmp_path, GENERATOR, SCHEDULE, "--pipeline", "levels")
    method = written.partition("void Levels::schedule() {")[2]
    assert "output.gpu_blocks(y);\n    }\n    if (!get_target().has_gpu_feature() && " in method
    assert "level[0].compute_root().parallel(y);" in method
    assert "level[1].compute_root();" in method and "level[j] = " not in written
    assert 'funcs_named("across", output, 2)[1];' in method
    assert "natural_vector_size<float>();" in method
    assert 'Func across{"across"};' in written
    assert '    Func level[3];\n    Func output_maximum{"maximum"};\n' in written
    assert "= maximum(level[2](x + r, y), output_maximum);" in written
    assert "output_maximum.compute_at(output, y);" in method


def test_halides_statement_has_the_variables_of_what_is_unnamed(tmp_path):
    pytest.importorskip("halide")
    (tmp_path / "case.cpp").write_text(PROGRAM)
    capture = run_program(Program(tmp_path / "case.cpp"), Options("halide", 1, is_quick=True))
    statement = capture.profile().recordings[0].listings["loop nest"].text
    assert "produce out {" in statement and "(out.s0.y" in statement and "out.stride.1" in statement
    assert not re.search(r"\b[fv]\d+\b", statement)


def test_a_programs_results_comments_and_encoding_are_left_alone(tmp_path):
    schedule = 'def schedule(funcs):\n    funcs["f"].compute_root()\n'
    old = "/* Größe,\n       für später: äöüäöü */ ramp.compute_root();\n    Func square ="
    written = apply(tmp_path, PROGRAM.replace("Func square =", old), schedule, encoding="cp1252")
    assert "    /* Größe,\n       für später: äöüäöü */\n    Func square =" in written
    assert "    square.compute_root();\n    Buffer<float> result = out.realize(" in written
    assert (tmp_path / "results.txt").read_text() == "ran\n3\n"


def test_a_reduction_is_given_its_func_and_a_later_schedule_finds_that(tmp_path):
    text = PROGRAM.replace("out(x, y) = sqrt(square(x, y));", REDUCTION)
    written = apply(tmp_path, text, EXACT_SCHEDULE)
    declared = '    Func total("total");\n    out(x, y) = sum(square(x + r, y), total);\n'
    assert declared in written and "    total.compute_at(out, y);\n" in written
    assert "    // A branch with no directives" in written and "funcs_named" not in written

    again = apply(tmp_path, written, 'def schedule(funcs):\n    funcs["total"].compute_root()\n')
    assert declared + "    total.compute_root();\n    Buffer<float> result" in again


def test_the_menu_and_try_fix_write_cpp(tmp_path):
    pytest.importorskip("halide")
    (tmp_path / "case.cpp").write_text(PROGRAM)
    capture = run_program(Program(tmp_path / "case.cpp"), Options("cpu", 1), timed=False)
    with capture.surroundings():
        entries = {each.title: each for each in menu_entries(capture, Options(), "f") if each}
    added = "    out.parallel(y);\n    square.compute_at(out, y);\n    Buffer<float> result = out."
    assert added in entries["square.compute_at(out, y)"].edit.files[0].after

    vectors = fix("Vectors", Steps("out").vectorize(LoopArg("x"), 8))
    trial = try_fixes(capture, capture.calls[0], [vectors], Options())
    assert trial.can_apply, trial.best.here.detail
    assert "+    out.vectorize(x, 8, TailStrategy::GuardWithIf);" in trial.diff()


SHARED_HEADER = """\
#include "Halide.h"
namespace fx {
extern Halide::Var x, y;
Halide::Func box(Halide::Func source, const std::string &name);
}
"""
SHARED_STAGES = """\
#include "stages.h"
namespace fx {
Halide::Var x{"x"}, y{"y"};
Halide::Func box(Halide::Func source, const std::string &name) {
    Halide::RDom r(0, 3);
    Halide::Func boxed(name);
    boxed(x, y) = Halide::sum(source(x + r, y));
    return boxed;
}
}
"""
SHARED_MAIN = """\
#include "stages.h"
using namespace Halide;
using fx::x;
using fx::y;

int main() {
    Func ramp, out;
    { ramp(x, y) = x + y; ramp.compute_root(); }
    if (true) ramp.parallel(y);
    out(x, y) = fx::box(fx::box(ramp, "once"), "twice")(x, y);
    if (get_jit_target_from_environment().has_gpu_feature()) {
        Var xi, yi;
        out.gpu_tile(x, y, xi, yi, 8, 8);
    } else {
        out.parallel(y);
    }
    out.realize({64, 32});
}
"""
SHARED_SCHEDULE = """\
import halide as hl


def schedule(funcs):
    out, yi, guard = funcs["out"], hl.Var("yi"), hl.TailStrategy.GuardWithIf
    x, y = out.args()
    out.split(y, y, yi, 8, guard).parallel(y).unroll(yi, 2, guard).unroll(x, 3, guard)
    funcs["sum"].compute_at(out, yi)
    funcs["sum#2"].compute_at(out, x)
"""


def test_the_lines_use_another_files_vars_and_read_as_one_chain(tmp_path):
    (tmp_path / "stages.h").write_text(SHARED_HEADER)
    (tmp_path / "stages.cpp").write_text(SHARED_STAGES)
    written = apply(tmp_path, SHARED_MAIN, SHARED_SCHEDULE, "stages.cpp")
    assert "    { ramp(x, y) = x + y; }\n    out(x, y) =" in written
    assert textwrap.dedent(written.partition("} else {\n")[2].partition("    }\n")[0]) == (
        'const auto all_sum = funcs_named("sum", out, 2);\n'
        "Func once_sum = all_sum[0];\n"
        "Func twice_sum = all_sum[1];\n"
        'Var yi("yi");\n'
        "out.split(y, y, yi, 8, TailStrategy::GuardWithIf).parallel(y)\n"
        "    .unroll(yi, 2, TailStrategy::GuardWithIf).unroll(x, 3, TailStrategy::GuardWithIf);\n"
        "once_sum.compute_at(out, yi);\n"
        "twice_sum.compute_at(out, x);\n"
    )
