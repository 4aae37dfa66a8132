"""Sources, flags, unsaved text and errors, on the way to an executable."""

import json
import shlex
import subprocess

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.cli import _compiler_words, main
from lanescope.programs import Program
from lanescope.programs.cpp.project import project_of
from lanescope.programs.cpp.run import built
from lanescope.programs.cpp.toolchain import find_halide

from tests.support.cpp import captured, outputs_of, text_at

MAIN = """\ufeff#include "ramp.h"
int main() { /* é */ ramp(OFFSET).realize({4}); }
"""
HEADER = """#include "Halide.h"
int slope();
inline Halide::Func ramp(int offset) {
\tHalide::Var i; Halide::Func line;
\t/* é */ line(i) = i * slope() + offset;
\treturn line;
}
"""


def compiled_by(program):
    steps = []
    with built(program, lambda step, _: steps.append(step)):
        return [step for step in steps if "done once" not in step]


def test_a_cmake_project_opens_as_it_is_and_unsaved_text_is_what_runs(tmp_path):
    root = tmp_path / "my prójects"
    for name, text in {
        "app/main.cpp": MAIN.replace("\n", "\r\n"),
        "include/ramp.h": HEADER.replace("\n", "\r\n"),
        "slope.cpp": "int slope() { return 3; }\n",
        "other.cpp": "int main() {}\n",
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.13)\nproject(p CXX)\n"
        "add_library(slope slope.cpp)\nadd_executable(other other.cpp)\n"
        "add_executable(app app/main.cpp)\ntarget_link_libraries(app slope)\n"
        "target_include_directories(app PRIVATE include)\n"
        "target_compile_definitions(app PRIVATE OFFSET=10)\n",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    configure = ["cmake", "-S", root, "-B", root / "build", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    subprocess.run(configure, check=True, capture_output=True)
    source, header = root / "app/main.cpp", str(root / "include/ramp.h")

    saved = captured(source)
    assert outputs_of(saved.calls_of("line")[0])[0].tolist() == [10, 13, 16, 19]
    assert compiled_by(Program(source)) == []

    edited = captured(source, texts={header: "\n" + HEADER.replace("+ offset", "- offset")})
    (call,) = edited.calls
    assert outputs_of(call)[0].tolist() == [-10, -7, -4, -1]
    span = call.pipeline.outputs[0].stages[0].values[0].site.span
    assert (span.file, span.line) == (header, 6)
    assert text_at(span, edited.sources) == "i * slope() - offset"

    (root / "slope.cpp").write_text("int slope() { return 4; }\n")
    assert compiled_by(Program(source)) == ["Compiling slope.cpp"]


def test_errors_are_at_their_lines_and_the_old_realize_gets_advice(tmp_path):
    source = tmp_path / "old.cpp"
    source.write_text(
        '#include "Halide.h"\nint main() {\n  Halide::Func f;\n'
        "\tf.realize(640, 2 * 240);\n  /* é */ return missing;\n}\n"
    )
    with pytest.raises(LanescopeError, match=r"realize\(\{640, 2 \* 240\}\)") as raised:
        captured(source).check()
    assert raised.value.span[:2] == (str(source), 4)
    (other,) = raised.value.others
    assert text_at(other.span, {str(source): source.read_text()}) == "missing"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'#include "gone.h"\n', "a.cpp:1: there is no header gone.h"),
        (b"int helper();\nint main() { return helper(); }\n", "nothing defines helper"),
        (b"int unused;\n", r"has no main\(\) and registers no Generator"),
        (b"int main() { __builtin_trap(); }\n", "was ended by SIG"),
        ("int main() {}".encode("utf-16"), "UTF-16"),
    ],
)
def test_what_cannot_run_says_why(text, cause, tmp_path):
    (tmp_path / "a.cpp").write_bytes(text)
    with pytest.raises(LanescopeError, match=cause):
        captured(tmp_path / "a.cpp").check()


@pytest.mark.parametrize(
    ("version", "library", "cause"),
    [(19, "libHalide.so", "is version 19"), (21, "libHalide.a", "only a static library")],
)
def test_a_halide_that_cannot_be_observed_is_refused(version, library, cause, tmp_path):
    for name in ("include/Halide.h", f"lib/{library}", "a.cpp"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#define HALIDE_VERSION_MAJOR {version}\n")
    with pytest.raises(LanescopeError, match=f"(?s){cause}.*HALIDE_ROOT"):
        captured(tmp_path / "a.cpp", flags=("-I", "include")).check()


def test_without_a_compiler_run_and_doctor_give_the_command(tmp_path, monkeypatch, capfd):
    (tmp_path / "a.cpp").write_text("int main() {}\n")
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert main(["run", str(tmp_path / "a.cpp")]) == 1
    assert "sudo apt install g++" in capfd.readouterr().err
    main(["doctor"])
    assert "sudo apt install g++" in capfd.readouterr().out


def test_a_database_gives_folders_macros_and_the_language_but_not_the_optimiser(tmp_path):
    command = "c++ -O3 -g -flto -std=c++20 -Iinc -isystem ../ext -D A=1 -fopenmp -o a.o -c a.cpp"
    entry = {"directory": str(tmp_path), "file": "a.cpp", "command": command}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    project = project_of([tmp_path / "a.cpp"], ["-DB", "-lz", "-lHalide"], tmp_path)
    flags = project.units[0].flags
    assert flags.folders == (("-I", tmp_path / "inc"), ("-isystem", tmp_path.parent / "ext"))
    assert (flags.macros, flags.language) == (("-DA=1", "-DB"), ("-std=c++20", "-fopenmp"))
    assert project.link == ("-l", "z")


def test_sources_and_flags_stand_on_the_command_line_as_on_a_compilers():
    words = shlex.split("--out x.cpp a.cpp b.cc -I inc lib.a --runs 3 -DN=2 -- c.cpp -lz")
    assert " ".join(_compiler_words.marked(words)) == (
        "--out x.cpp a.cpp --cxx=b.cc --cxx=-I --cxx=inc --cxx=lib.a --runs 3 --cxx=-DN=2"
        " -- c.cpp -lz"
    )
    assert _compiler_words.marked(["a.py", "--out", "b.cpp"]) == ["a.py", "--out", "b.cpp"]


def test_a_build_tree_of_halide_gives_its_library_tools_and_autoschedulers(tmp_path, monkeypatch):
    plugin = "build/src/autoschedulers/li2018/libautoschedule_li2018.so"
    tree = ("build/include/Halide.h", "build/src/libHalide.so", "tools/halide_image_io.h", plugin)
    for name in tree:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("#define HALIDE_VERSION_MAJOR 21\n")
    monkeypatch.setenv("HALIDE_ROOT", str(tmp_path / "build"))
    halide = find_halide()
    assert (halide.library, halide.tools) == (tmp_path / tree[1], (tmp_path / "tools",))
    assert (halide.plugin("Li2018"), halide.plugin("Adams2019")) == (tmp_path / plugin, None)
