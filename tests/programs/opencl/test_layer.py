"""OpenCL host programs in C and C++, and executables."""

import os
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import lanescope
import pytest
from lanescope.base.errors import LanescopeError
from lanescope.cli import main
from lanescope.engine.runtime.opencl.commands import device_seconds
from lanescope.engine.runtime.opencl.layer_log import read_logs
from lanescope.profiler.options import Options
from lanescope.programs import Program, kind_of, run_program
from lanescope.programs.opencl import counters

from tests.support.counters import FakeSampler, samples_of
from tests.support.device_recordings import kinds, launches, spent, text_of
from tests.support.programs import parts_of

CASES = Path(__file__).parent / "cases"


@pytest.fixture(scope="module")
def habits(tmp_path_factory):
    path = tmp_path_factory.mktemp("built") / "habits"
    command = ["cc", "-O2", "-g", "habits.c", "-o", path, "-lOpenCL", "-pthread"]
    subprocess.run(command, cwd=CASES, check=True)
    return path


def captured(path, *arguments, **more):
    capture = run_program(Program(path, arguments=arguments, **more), Options())
    (recording,) = capture.profile().recordings
    return capture, recording


def kernel_text(recording, kind):
    return text_of(recording, recording.listings["opencl"].sites[kind.code_line - 1])


def test_a_c_program_as_people_save_it(tmp_path, capfd):
    source, saved = tmp_path / "zwei Kerne ü.c", tmp_path / "saved.lanes"
    source.write_text((CASES / "two_kernels.c").read_text(), "utf-8-sig", newline="\r\n")
    assert main(["run", str(source), "--save", str(saved)]) == 0
    assert "checksum 54e2589a" in capfd.readouterr().out
    (recording,) = lanescope.load(saved).recordings
    assert (recording.target, recording.compiler) == ("opencl", None)
    assert launches(recording) == {"scramble": 10, "mix_pairs": 5}
    assert {k.name: k.work_group for k in recording.kernels} == {
        "scramble": (64,),
        "mix_pairs": None,
    }
    totals = spent(recording)
    assert totals["Device: copies in"] == totals["Device: copies out"] == (1, 4 << 20)
    assert len(recording.links[0].to_block) == 17
    for kind in kinds(recording, "Kernels"):
        assert f"clEnqueueNDRangeKernel(queue, {kind.name}," in text_of(recording, kind.site)
        assert f'"__kernel void {kind.name}(' in kernel_text(recording, kind)
    assert "clBuildProgram" in text_of(recording, kinds(recording, "Host")[0].site)
    assert "clEnqueueReadBuffer" in text_of(recording, kinds(recording, "Copies out")[0].site)
    counts = {name: part.count for name, part in parts_of(recording.program).items()}
    assert (counts["Enqueuing scramble"], counts["Creating the kernel scramble"]) == (10, 1)
    # The rest of a read that blocks goes to the kernels before it.
    assert counts["Waiting for the device (read buffer)"] == counts["Copying (read buffer)"] == 1


def test_inlined_wrappers_lead_to_the_users_unsaved_lines(capfd):
    path = CASES / "wrapped.cpp"
    _, recording = captured(path, texts={str(path): "\n\n" + path.read_text().replace("4}", "5}")})
    assert capfd.readouterr().out == "625\n"
    first, second = kinds(recording, "Kernels")
    assert text_of(recording, first.site).endswith("cl::NDRange(4)), data);")
    assert text_of(recording, second.site).endswith("data).wait();")
    assert kernel_text(recording, first) == "__kernel void square(__global int *a) {"


def test_callers_of_one_library_function_are_told_apart(tmp_path):
    """The library has no lines, so only the frames beyond it differ."""
    text = (CASES / "habits.c").read_text().replace("static ", "").replace("int main", "int begin")
    (tmp_path / "library.c").write_text(text)
    (tmp_path / "main.c").write_text(
        """void *new_queue(long), *new_kernel(void *), launch(void *, void *, int);
        int begin(int, char **), clFinish(void *);
        int main(void) {
            begin(2, (char *[]){"", ""});
            void *data, *queue = new_queue(0), *kernel = new_kernel(&data);
            for (int round = 0; round < 3; round++) {
                launch(queue, kernel, 1);
                launch(queue, kernel, 2);
            }
            return clFinish(queue);
        }"""
    )
    subprocess.run(["cc", "-c", "library.c"], cwd=tmp_path, check=True)
    _, recording = captured(tmp_path / "main.c", flags=("library.o",))
    lines = [recording.sites[kind.site].span.line for kind in kinds(recording, "Kernels")]
    assert lines == [7, 8, 8] * 3


def test_the_program_sees_its_own_events_and_queues_as_it_does_alone(habits, capfd):
    alone = subprocess.run([habits, "events"], capture_output=True, text=True, check=True).stdout
    _, recording = captured(habits, "events")
    assert capfd.readouterr().out == alone
    assert [line.split()[1:3] for line in alone.splitlines()] == [["-7", "0"], ["0", "2"]]
    assert launches(recording) == {"add": 2}
    assert "&gate, &ran" in text_of(recording, kinds(recording, "Kernels, queue 1")[0].site)
    assert "__kernel void add" in text_of(recording, recording.kernels[0].site)


def test_each_thread_and_queue_has_its_lane(habits, capfd):
    _, recording = captured(habits, "threads")
    assert capfd.readouterr().out == "700\n" * 3
    assert launches(recording) == {"add": 2100}
    assert [len(kinds(recording, f"Kernels, queue {n}")) for n in range(3)] == [700] * 3
    hosts = [lane for lane in recording.lanes if lane.name.startswith("Host thread")]
    assert sum(len(lane.starts) for lane in hosts) == 1 + 3 * 701 and len(hosts) > 1


def test_linking_empty_ranges_local_memory_and_shared_memory(habits, capfd):
    _, recording = captured(habits, "forms")
    assert capfd.readouterr().out == "hared\n"
    assert launches(recording) == {"add (-DN=1)": 2, "add (-DN=2)": 3}
    assert sorted(kernel.local_bytes for kernel in recording.kernels) == [64, 4096]
    totals = spent(recording)
    assert totals["Host: building"] == (3, None)
    assert (totals["Device: copies in"], totals["Device: copies out"]) == ((1, 512), (1, 256))
    assert totals["Device: copies and fills within it"] == (1, 4)


def test_child_processes_are_logged_too(habits):
    capture, recording = captured(habits, "child")
    assert capture.failure is None and launches(recording) == {"add": 3}


def test_a_crash_keeps_what_ran(habits):
    capture, recording = captured(habits, "crash")
    assert launches(recording) == {"add": 4}
    with pytest.raises(LanescopeError, match="was ended by SIGKILL"):
        capture.check()


def test_a_program_that_is_stopped_keeps_what_ran(habits):
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        capture, recording = captured(habits, "endless")
    finally:
        signal.signal(signal.SIGINT, former)
    assert capture.was_stopped and launches(recording) == {"add": 4}


def test_a_stripped_executable_has_totals_and_says_why_it_has_no_lines(habits, tmp_path):
    subprocess.run(["strip", habits, "-o", tmp_path / "bare"], check=True)
    _, recording = captured(tmp_path / "bare", "events")
    assert launches(recording) == {"add": 2}
    assert "void add" in recording.listings["opencl"].text
    assert "a build with -g" in recording.notes[-1]


def test_what_cannot_be_profiled_says_why(habits, tmp_path, capfd, monkeypatch):
    (tmp_path / "wrong.c").write_text("int main(void) {\n    return missing;\n}\n")
    assert main(["run", str(tmp_path / "wrong.c")]) == 1
    assert "wrong.c:2" in capfd.readouterr().err
    assert main(["run", str(habits)]) == 3
    assert "exited with status 3" in capfd.readouterr().err
    shutil.copyfile(habits, tmp_path / "plain")
    assert main(["run", str(tmp_path / "plain")]) == 1
    assert "cannot be run: Permission denied" in capfd.readouterr().err
    with pytest.raises(LanescopeError, match="no pipeline to schedule"):
        run_program(Program(habits), Options(), timed=False).check()
    monkeypatch.setenv("LANESCOPE_CACHE_DIR", "")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert main(["run", str(habits)]) == 1
    assert "apt install gcc ocl-icd-opencl-dev" in capfd.readouterr().err


def test_cpp_is_a_host_program_unless_it_includes_halide(tmp_path):
    (tmp_path / "device.h").write_text("#include <CL/cl.h>\n")
    (path := tmp_path / "main.cpp").write_text('#include "device.h"\n')
    assert kind_of(Program(path)) == "opencl"
    assert kind_of(Program(path, {str(path): '#include "device.h"\n#include "Halide.h"'})) == "cpp"


@pytest.mark.parametrize("unit", [1, 125 / 3])
def test_a_clock_in_other_units_is_converted(tmp_path, unit):
    def record(kind, text, called=0, times=(0, 0, 0)):
        numbers = 1, 0, 0, 0, called, called + 4000, *[0] * 6, *(round(t / unit) for t in times)
        return struct.pack("2I15Q8s", kind, len(text), *numbers, text)

    log = record(1, b"a\0b\0c") + b"".join(
        record(5, b"k", at, (at + 2000, at + 10_000, at + 60_000)) for at in (10**9, 2 * 10**9)
    )
    (tmp_path / "a.log").write_bytes(struct.pack("2Q", 16 + len(log), 0) + log)
    commands = read_logs([tmp_path / "a.log"]).commands
    assert list(map(device_seconds, commands)) == pytest.approx([50e-6] * 2, rel=0.01)


@pytest.mark.parametrize("settings", [{}, {"counters": "on"}])
def test_a_program_is_sampled_only_when_asked_and_waits_for_that(monkeypatch, settings):
    class Sampler(FakeSampler):
        def start(self):
            time.sleep(0.2)
            events.append(time.monotonic_ns())

        def stop(self):
            events.extend(read_logs(layers[0].logs()).commands)
            return samples_of(events[1:], {"Integer": 88}, interval=20_000)

    events, layers, real = [], [], counters.ProgramCounters.under
    monkeypatch.setattr(counters, "Sampler", Sampler)
    monkeypatch.setattr(counters, "require_nvidia", lambda device: b"any")
    monkeypatch.setattr(
        counters.ProgramCounters,
        "under",
        lambda self, layer: layers.append(layer) or real(self, layer),
    )
    capture = run_program(Program(CASES / "two_kernels.c"), Options(settings=settings))
    (recording,) = capture.profile().recordings
    scramble = next(kernel for kernel in recording.kernels if kernel.name == "scramble")
    assert (scramble.launches, scramble.groups) == (10, (1 << 20) // 64)
    if not settings:
        assert not events and not scramble.units
        return
    assert scramble.limit == "Integer"
    assert all(c.called > events[0] for c in events[1:] if c.activity.category == "kernel")
    assert recording.seconds.median <= recording.length / 1e9 - 0.2


def test_counters_for_a_program_that_launches_nothing():
    capture = run_program(Program(Path("/bin/true")), Options(settings={"counters": "on"}))
    assert not capture.profile().recordings


def test_a_loader_without_layers_gives_way_to_that_of_pyopencl(tmp_path):
    (tmp_path / "old.c").write_text("int clGetPlatformIDs(void) { return -1001; }")
    subprocess.run(["cc", "-shared", "old.c", "-o", "libOpenCL.so.1"], cwd=tmp_path, check=True)
    check = "from lanescope.engine.runtime.opencl.layer import check_layer; check_layer()"
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", check], env=environment, check=True)
