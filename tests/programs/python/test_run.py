"""A script runs once, ends as it would under Python, and leaves its calls."""

import gzip
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from lanescope import LanescopeError, load
from lanescope.cli import main
from lanescope.libhalide.recipes import Exported
from lanescope.profiler.calls import Call, Signature
from lanescope.profiler.options import Options
from lanescope.profiler.replay import Replay
from lanescope.programs import Program, run_program

RAMP = """\
import halide as hl
x, f = hl.Var("x"), hl.Func("f")
f[x] = x * 2
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def capture(folder, text, *arguments, timed=False):
    (folder / "main.py").write_text(text)
    return run_program(Program.from_here("main.py", arguments), Options(runs=1), timed)


def command(*words, **settings):
    line = [sys.executable, "-u", "-m", "lanescope", *words]
    return subprocess.Popen(line, text=True, stdout=subprocess.PIPE, **settings)


def test_a_script_leaves_on_disk_what_it_would_under_python(folder):
    (folder / "helper.py").write_text("log = open('helper.txt', 'w')\nlog.write('helper')")
    text = RAMP + (
        "import atexit, concurrent.futures, gzip, helper, logging, os, tempfile, time, zipfile\n"
        "def write(name, text='done'):\n"
        "    with open(name, 'a') as file: file.write(text)\n"
        "class Saver:\n"
        "    def __del__(self): write(NAME); late.write('late')\n"
        "NAME, late, saver = 'saver.txt', open('late.txt', 'w'), Saver()\n"
        "packed = gzip.open('packed.gz', 'wt'); packed.write('packed')\n"
        "archive = zipfile.ZipFile('archive.zip', 'w'); archive.writestr('a', 'b')\n"
        "scratch = tempfile.TemporaryDirectory(dir='.')\n"
        "logging.root.addHandler(logging.FileHandler('log.txt', 'w')); logging.error('logged')\n"
        "for letter in 'ab': atexit.register(write, 'exit.txt', text=letter)\n"
        "atexit.register(os.abort); atexit.unregister(os.abort)\n"
        "pool = concurrent.futures.ThreadPoolExecutor()\n"
        "pool.submit(lambda: (time.sleep(0.1), write('pool.txt')))\n"
        "results = open('results.txt', 'w'); print(f.realize([16])[3], file=results)\n"
    )
    with pytest.warns(ResourceWarning):
        capture(folder, text).check()
    assert {path.stem: path.read_text() for path in folder.glob("*.txt")} == {
        "helper": "helper",
        "saver": "done",
        "late": "late",
        "log": "logged\n",
        "exit": "ba",
        "pool": "done",
        "results": "6\n",
    }
    assert gzip.decompress((folder / "packed.gz").read_bytes()) == b"packed"
    assert b"PK\x05\x06" in (folder / "archive.zip").read_bytes()  # the directory at its end
    assert not list(folder.glob("tmp*"))


def test_exit_handlers_run_after_an_error_and_the_profile_is_kept(folder, capsys):
    (folder / "main.py").write_text(
        RAMP + "import atexit; atexit.register(print, 'bye')\nf.realize([16])\n1 / 0\n"
    )
    assert main(["run", "main.py", "--runs", "1", "--save", "p.lanes"]) == 1
    printed = capsys.readouterr()
    assert printed.out.startswith("bye\nf on cpu")
    assert printed.err == "main.py:6: ZeroDivisionError: division by zero\n"
    assert len(load("p.lanes").recordings) == 1


def test_a_call_that_cannot_be_profiled_costs_no_other_its_recording(folder):
    text = RAMP + "f.realize([8]); f.realize([16])\n"
    made = capture(folder, text)
    made._session.add(
        Call.refused("no", Signature("g", (), (), ()), Exported("host", "", (), (), ()), [], [])
    )
    assert len(made.profile().recordings) == 2
    assert "cannot take g" in made.failure.cause


def test_paths_mean_what_they_did_before_the_script_changed_folder(folder):
    (folder / "data").mkdir()
    (folder / "data" / "main.py").write_text("SECRET = 1")
    (folder / "data" / "fast.py").write_text("SECRET = 2")
    (folder / "fast.py").write_text("def schedule(funcs): pass")
    (folder / "main.py").write_text(f"import os; os.chdir('data')\n{RAMP}f.realize([16])")
    assert main(["run", "main.py", "--runs", "1", "--schedule", "fast.py", "--save", "p"]) == 0
    assert set(load("p").recordings[0].sources) == {
        str(folder / "main.py"),
        str(folder / "fast.py"),
    }
    assert main(["export", "main.py", "--to", "halide-python", "--out", "fast.py"]) == 0
    assert "hl.Func" in (folder / "fast.py").read_text()
    assert sorted(each.read_text() for each in (folder / "data").iterdir()) == [
        "SECRET = 1",
        "SECRET = 2",
    ]


@pytest.mark.parametrize("started_there", [True, False])
def test_a_profile_never_takes_another_file_for_one_with_a_relative_name(
    folder, monkeypatch, started_there
):
    monkeypatch.setattr("lanescope.base.files._START_FOLDER", folder if started_there else "/")
    monkeypatch.setattr("linecache.cache", {})
    (folder / "data").mkdir()
    (folder / "data" / "main.py").write_text("SECRET = 1\n" * 9)
    text = (
        "import os, lanescope, lanescope.halide as hl\nos.chdir('data')\n"
        "x, f = hl.Var(), hl.Func(); f[x] = x\n"
        "with lanescope.profile(runs=1) as profile: f.realize([4])\n"
    )
    (folder / "main.py").write_text(text)
    exec(compile(text, "main.py", "exec"), names := {})
    assert names["profile"].recordings[0].sources == ({"main.py": text} if started_there else {})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_calls_of_a_pools_workers_are_captured(folder, method):
    text = (
        "import multiprocessing, halide as hl\n"
        "def work(size):\n"
        "    x, f = hl.Var(), hl.Func('f'); f[x] = x * 2\n"
        "    return hl.__name__, f.realize([size])[3]\n"
        "if __name__ == '__main__':\n"
        f"    multiprocessing.set_start_method('{method}')\n"
        "    with multiprocessing.Pool(1) as pool:\n"
        "        assert set(pool.map(work, [16, 32, 16])) == {('lanescope.halide', 6)}\n"
    )
    (path := folder / "main.py").write_text("raise SystemExit('the saved text ran')")
    made = run_program(Program(path, {str(path): text}), Options(runs=1))
    made.check()
    recordings = made.profile().recordings
    calls = {each.facts["shapes"]: each.facts["calls"].split()[0] for each in recordings}
    assert calls == {"f int32[16]": "2", "f int32[32]": "1"}
    assert all(any("Child processes" in note for note in each.notes) for each in recordings)


@pytest.mark.parametrize(
    ("command", "is_python"),
    [("[sys.executable, '-V']", True), ("'python3 -V', shell=True", True), ("['true']", False)],
)
def test_a_note_says_that_another_python_was_not_recorded(folder, command, is_python):
    (path := folder / "main.py").write_text(f"import subprocess, sys\nsubprocess.run({command})\n")
    made = run_program(Program(path), Options(runs=1))
    made.check()
    assert any("another Python" in note for note in made.notes) == is_python


def test_a_test_cases_workers_are_profiled_too(folder):
    (folder / "test_pool.py").write_text(
        f"import multiprocessing\n{RAMP}def work():\n    assert hl.__name__ == 'lanescope.halide'\n"
        "    f.realize([16])\ndef test_it():\n"
        "    child = multiprocessing.get_context('spawn').Process(target=work)\n"
        "    child.start(); child.join(); assert child.exitcode == 0\n"
    )
    process = command(
        "test", "test_pool.py", "--runs", "1", "--out", "kept", stderr=subprocess.PIPE
    )
    _, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")
    assert load(folder / "kept" / "test_pool.test_it.lanes").recordings[0].name == "f"


def test_what_a_subprocess_or_c_code_prints_stays_out_of_the_json(folder):
    (folder / "main.py").write_text(
        RAMP + "import ctypes, subprocess\nsubprocess.run(['echo', 'converted'])\n"
        "ctypes.CDLL(None).puts(b'native')\nf.realize([16])\n"
    )
    process = command("run", "main.py", "--runs", "1", "--json", "-", stderr=subprocess.PIPE)
    report, errors = process.communicate(timeout=120)
    assert json.loads(report)["recordings"][0]["name"] == "f"
    assert errors.startswith("converted\nnative\n")


def test_an_endless_script_that_is_interrupted_keeps_its_profile(folder):
    text = RAMP + "f.realize([16]); print('started')\nwhile True: f.realize([16])\n"
    (folder / "main.py").write_text(text)
    with command("run", "main.py", "--runs", "1") as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGINT)
            report = process.stdout.read()
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert "f on cpu" in report and "The program was stopped" in report


def test_a_module_runs_with_its_relative_imports(folder, capsys):
    (package := folder / "filters").mkdir()
    (package / "__init__.py").write_text("")
    (package / "stages.py").write_text(RAMP)
    text = "import sys\nfrom .stages import f\nf.realize([8]); print(__name__, sys.argv[1:])"
    for name in ("ramp.py", "__main__.py"):
        (package / name).write_text(text)
    for module in ("filters.ramp", "filters"):
        assert main(["run", "-m", module, "--runs", "1", "--", "a//b", "-c"]) == 0
        assert capsys.readouterr().out.startswith("__main__ ['a//b', '-c']\nf on cpu")
    assert main(["run", "-m", "filters.absent"]) == 1
    assert "no module called filters.absent" in capsys.readouterr().err


def test_a_pipeline_that_would_take_hours_is_captured_under_another_schedule(folder):
    text = (
        "import halide as hl, numpy as np\n"
        "x, f = hl.Var('x'), hl.Func()\n"
        "f[x] = hl.u32(x)\n"
        "for _ in range(12):\n"
        "    f, before, r = hl.Func(), f, hl.RDom([(0, 9)])\n"
        "    f[x] = hl.sum(before[x + r])\n"
        "np.save('result.npy', f.realize([64]))\n"
    )
    (call,) = capture(folder, text).calls_of()
    assert call.schedule == ()
    assert np.array_equal(np.load("result.npy"), (np.arange(64) + 48) * 9**12 % 2**32)


def test_only_the_pages_that_a_pipeline_reads_are_touched(folder):
    text = (
        "import ctypes, mmap, halide as hl, numpy as np\n"
        "pixels = np.frombuffer(mmap.mmap(-1, 64 * 4096), np.uint8).reshape(64, 4096)\n"
        "pixels[:8] = 5\n"
        "rest = ctypes.c_void_p(pixels[8].ctypes.data)\n"
        "assert not ctypes.CDLL(None).mprotect(rest, 56 * 4096, 0)\n"
        "x, y, f = hl.Var(), hl.Var(), hl.Func('f')\n"
        "f[x, y] = hl.Buffer(pixels)[x, y] + 1\n"
        "f.realize([4096, 8])\n"
    )
    made = capture(folder, text, timed=True)
    (recording,) = made.profile().recordings
    assert recording.images["pixels"].shape == (8, 4096)
    replay = Replay(made.calls[0])
    replay.call.run_plainly()
    assert (replay.call.arrays[1].data == 6).all()


def test_a_capture_knows_when_its_sources_have_changed(folder):
    (folder / "stages.py").write_text(RAMP)
    made = capture(folder, "from stages import f\nf.realize([8])")
    program, other = made.program, str(folder / "other.py")
    assert made.is_of(Program(**vars(program) | {"texts": {other: "an open file"}}))
    assert not made.is_of(Program(**vars(program) | {"arguments": ("1",)}))
    (folder / "stages.py").write_text(RAMP + "f.vectorize(x, 4)")
    assert not made.is_of(program)
    with pytest.raises(LanescopeError, match="Choose from f"):
        made.calls_of("g")
    assert os.getcwd() == str(folder)


def test_a_package_that_pip_put_in_any_folder_outlives_the_script(folder, monkeypatch):
    for name in ("vendored", "vendored-1.0.dist-info", "own"):
        (folder / "libs" / name).mkdir(parents=True)
        (folder / "libs" / name / "__init__.py").write_text("value = 1")
    monkeypatch.syspath_prepend(folder / "libs")
    (folder / "user.py").write_text("import own, vendored")
    run_program(Program(folder / "user.py"), Options()).check()
    assert sys.modules.pop("vendored").value == 1 and "own" not in sys.modules
