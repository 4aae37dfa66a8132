import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from lanescope.programs import Program
from lanescope.worker.client import Job, Worker
from lanescope.worker.requests import AskProfile, ProfileScript
from lanescope.worker.tuning import Tune

from tests.support.pump import Pump
from tests.support.worker_requests import CapturedNames

PIPELINE = """
import halide as hl
x = hl.Var()
ramp, out = hl.Func("ramp"), hl.Func("out")
ramp[x] = x * 3
out[x] = ramp[x] + 1
out.parallel(x).realize([4])
"""


@pytest.fixture(scope="module")
def perform():
    """Gives a request's outcome and what it printed. All requests go to one worker."""
    pump, printed = Pump(), []
    worker, patch = Worker(pump.post, printed.append), pytest.MonkeyPatch()
    patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))

    def perform(request):
        printed.clear()
        outcomes = []
        worker.submit(Job(request, outcomes.append, outcomes.append))
        pump.until(lambda: outcomes)
        return outcomes[0], "".join(printed)

    yield perform
    patch.undo()
    worker.close()


def profile(path, text, **settings):
    return ProfileScript(Program(path, {str(path): text}, **settings), runs=1)


def test_a_script_leaves_nothing_for_the_next(perform, tmp_path):
    text = PIPELINE + (
        "import os, sys, helper\n"
        "print(helper.N, os.getcwd(), os.environ.get('LEFT'), 'left' in sys.path, out.name())\n"
        "print(x.name(), os.getpid())\n"
        "os.environ['LEFT'] = '1'; sys.path.append('left'); os.chdir('/'); sys.stdout = None\n"
    )
    outputs = []
    for number in (1, 2):
        (tmp_path / "helper.py").write_text(f"N = {number}")
        outputs.append(perform(profile(tmp_path / "s.py", text))[1].splitlines())
        assert outputs[-1][0] == f"{number} {tmp_path} None False out"
    assert outputs[0][1] == outputs[1][1]


def test_a_thread_that_a_script_leaves_running_does_not_disturb_later_runs(perform, tmp_path):
    spins = "import threading\ndef spin():\n  while True: pass\n"
    spins += "threading.Thread(target=spin, daemon=True).start()\n"
    names_itself = "import os; print(os.getpid())\n"
    _, first = perform(profile(tmp_path / "s.py", names_itself + spins))
    _, second = perform(profile(tmp_path / "s.py", names_itself))
    assert int(first) != int(second)


def test_a_script_that_ends_oddly_does_not_silence_the_next(perform, tmp_path):
    error, printed = perform(profile(tmp_path / "s.py", "raise KeyboardInterrupt"))
    assert (str(error), printed) == ("the script was ended by KeyboardInterrupt", "")
    perform(profile(tmp_path / "s.py", "import os; os.close(1)"))
    assert perform(profile(tmp_path / "s.py", "print('heard')"))[1] == "heard\n"


def test_threads_and_arguments_reach_the_script(perform, tmp_path):
    text = PIPELINE + "import sys; print(sys.argv[1:])"
    for threads in (3, 1):
        request = profile(tmp_path / "s.py", text, threads=threads, arguments=("a b",))
        [recording], printed = perform(request)
        assert (len(recording.lanes), printed) == (threads, "['a b']\n")


def test_an_earlier_profile_still_answers(perform, tmp_path):
    first = profile(tmp_path / "s.py", PIPELINE)
    perform(first)
    perform(profile(tmp_path / "s.py", PIPELINE.replace("* 3", "* 5")))
    image, _ = perform(AskProfile(first, 0, "func_image", {"name": "ramp"}))
    assert image.tolist() == [0, 3, 6, 9]


def test_later_requests_work_on_the_calls_of_the_last_run(perform, tmp_path):
    counts = "open('runs.txt', 'a').write('.')\n"
    ends_the_worker = "import os; os.dup2(os.open(os.devnull, os.O_WRONLY), 1)\n"
    text = counts + PIPELINE + ends_the_worker
    perform(profile(tmp_path / "s.py", text))
    assert perform(CapturedNames(profile(tmp_path / "s.py", text))) == (["out"], "")
    assert (tmp_path / "runs.txt").read_text() == "."
    names, printed = perform(CapturedNames(profile(tmp_path / "s.py", counts + PIPELINE)))
    assert (names, printed) == (["out"], "Running s.py once, to capture its calls.\n")
    assert (tmp_path / "runs.txt").read_text() == ".."


SCALED = """
import halide as hl

@hl.generator(name="scaled")
class Scaled:
    gain = hl.GeneratorParam(1)
    out = hl.OutputBuffer(hl.Int(32), 1)

    def generate(self):
        print("gain", self.gain)
        x = hl.Var("x")
        self.out[x] = x * self.gain
        self.out.set_estimates([(0, 16)])
"""


@pytest.mark.parametrize(("own", "gain"), [((), 2), (("gain=3",), 3)])
def test_tune_and_f5_give_a_generator_the_same_arguments(perform, tmp_path, own, gain):
    def run(name):  # of another file each, so that Tune cannot take the calls of F5
        return profile(tmp_path / name, SCALED, arguments=("gain=2",), generator_arguments=own)

    tune = Tune(run("tuned.py"), 0.01, tmp_path / "trials.sqlite", uses_halide=False)
    for request in run("profiled.py"), tune:
        assert perform(request)[1].splitlines()[-1] == f"gain {gain}"


def test_stop_ends_an_endless_script_and_keeps_its_calls(tmp_path):
    pump, printed, outcomes = Pump(), [], []
    worker = Worker(pump.post, printed.append)
    text = PIPELINE + "import atexit; atexit.register(print, 'bye')\nprint('on')\nwhile True: pass"
    job = Job(profile(tmp_path / "s.py", text), outcomes.append, outcomes.append)
    try:
        worker.submit(job)
        assert not worker.interrupt(job)
        # print() writes the line's end apart from its text, and Stop can fall between them.
        pump.until(lambda: "".join(printed) == "on\n" and worker.interrupt(job))
        pump.until(lambda: outcomes)
    finally:
        worker.close()
    assert [recording.name for recording in outcomes[0]] == ["out"]
    assert "".join(printed) == "on\nbye\n"


def test_imports_come_from_the_chosen_environment(perform, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"})
    with open(os.path.join(packages, "only_there.py"), "w") as module:
        module.write("print('found')")
    script = tmp_path / "s.py"
    assert "No module named" in str(perform(profile(script, "import only_there"))[0])
    assert (
        perform(profile(script, "import only_there", environment=str(tmp_path / "env")))[1]
        == "found\n"
    )
    assert "not a Python environment" in str(
        perform(profile(script, "", environment=str(tmp_path)))[0]
    )


def test_the_windows_modules_load_neither_the_compiler_nor_opencl():
    code = "import sys, lanescope.ui.app; print({'llvmlite', 'pyopencl', 'numba'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
