"""Plain PyOpenCL programs."""

import json
import subprocess
import sys

import lanescope
import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
import pytest
from lanescope.cli import main
from lanescope.programs.opencl.sources import kernel_line, origins
from pyopencl.elementwise import ElementwiseKernel

from tests.support.device_recordings import kinds, lane, launches, spent, text_of
from tests.support.languages import EXAMPLES

SOURCE = """
// twice() is below
__kernel void twice(__global int *data) {
    data[get_global_id(0)] *= 2;
}
"""


@pytest.fixture(scope="module")
def context():
    return cl.create_some_context(interactive=False)


def test_the_merge_sort(tmp_path):
    report, saved = tmp_path / "report.json", tmp_path / "sort.lanes"
    flags = ["--json", str(report), "--save", str(saved), "--runs", "5"]
    assert main(["run", str(EXAMPLES / "merge_sort.py"), *flags]) == 0
    (summary,) = json.loads(report.read_text())["recordings"]
    assert (summary["name"], summary["target"], summary["runs"]) == ("merge_sort", "opencl", 1)
    assert {k["name"]: k["launches"] for k in summary["kernels"]} == {
        "sort_chunks": 3,
        "merge_step": 378,
    }

    (recording,) = lanescope.load(saved).recordings
    assert [len(lane(recording, n).starts) for n in ("Copies in", "Kernels", "Copies out")] == [
        3,
        381,
        3,
    ]
    assert lane(recording, "Kernels").durations.sum() == pytest.approx(
        1e9 * sum(k.seconds for k in recording.kernels)
    )
    step, listing = kinds(recording, "Kernels")[-1], recording.listings["opencl"]
    assert "merge_step(queue," in text_of(recording, step.site)
    assert "void merge_step" in listing.text.split("\n")[step.code_line - 1]
    in_file = listing.sites[step.code_line - 1]
    assert recording.sites[in_file].span.file.endswith("merge_sort.cl")
    assert "void merge_step" in text_of(recording, in_file)
    chunks = next(kernel for kernel in recording.kernels if kernel.name == "sort_chunks")
    assert chunks.work_group == (256,)
    assert chunks.local_bytes >= 2048

    # A read waits for the kernels before it, but its own block starts after they end.
    kernels, reads = lane(recording, "Kernels"), lane(recording, "Copies out")
    assert reads.starts[-1] >= kernels.starts[-1] + kernels.durations[-1] - 100_000
    assert kinds(recording, "Host")[-1].category == "wait"
    (arrows,) = recording.links
    assert len(arrows.to_block) == 387
    for ends in zip(
        arrows.from_lane, arrows.from_block, arrows.to_lane, arrows.to_block, strict=True
    ):
        host, device = recording.lanes[ends[0]], recording.lanes[ends[2]]
        assert host.starts[ends[1]] <= device.starts[ends[3]]
        names = [recording.kinds[k].name for k in (host.kinds[ends[1]], device.kinds[ends[3]])]
        assert names[0].endswith(names[1])


def test_a_kernel_in_a_string_two_queues_and_the_array_library(context):
    with lanescope.profile() as profile:
        with cl.CommandQueue(context) as first:
            numbers = cl.array.to_device(first, np.arange(8, dtype=np.int32)) + 1
        second = cl.CommandQueue(context, properties=None)
        twice = cl.Program(context, SOURCE).build().twice
        twice.set_args(numbers.data)
        cl.enqueue_nd_range_kernel(second, twice, (8,), None).wait()
        assert numbers.get(second).tolist() == list(range(2, 18, 2))
    (recording,) = profile.recordings
    (added,), (doubled,) = (kinds(recording, f"Kernels, queue {n}") for n in range(2))
    assert "to_device" in text_of(recording, added.site)
    assert "enqueue_nd_range_kernel" in text_of(recording, doubled.site)
    site = recording.listings["opencl"].sites[doubled.code_line - 1]
    assert recording.sites[site].span.file == __file__
    assert text_of(recording, site) == "__kernel void twice(__global int *data) {"


def test_the_script_behaves_as_it_does_alone(context):
    before = cl.CommandQueue, cl.enqueue_nd_range_kernel, cl.Program.build
    with lanescope.profile() as profile:

        class Mine(cl.CommandQueue):
            pass

        queue, buffer = Mine(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 22)
        assert isinstance(queue, cl.CommandQueue)
        gate = cl.UserEvent(context)
        held = cl.enqueue_fill_buffer(queue, buffer, np.uint8(7), 0, 1 << 22, wait_for=[gate])
        assert isinstance(held.command_queue, cl.CommandQueue)
        gate.set_status(cl.command_execution_status.COMPLETE)  # reached only if nothing waited
        landed = np.zeros(1 << 22, np.uint8)
        cl.enqueue_copy(queue, landed, buffer, is_blocking=False)  # dropping its event waits
        assert landed[-1] == 7
        with pytest.raises(cl.RuntimeError, match="BUILD_PROGRAM_FAILURE"):
            cl.Program(context, "nonsense").build()
    assert (cl.CommandQueue, cl.enqueue_nd_range_kernel, cl.Program.build) == before
    assert [kind.name for kind in kinds(profile.recordings[0], "Copies on the device")] == [
        "fill buffer"
    ]


def test_an_older_queue_is_said_to_have_no_times(context):
    queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 32)
    with lanescope.profile() as profile:
        cl.enqueue_copy(queue, buffer, np.zeros(8, np.int32))
    assert "1 of 1 commands have no device times" in profile.recordings[0].notes[-1]


@pytest.fixture
def data(context):
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)


@pytest.mark.filterwarnings("ignore:Pre-build attribute access")
def test_compiling_and_linking_are_builds_and_keep_the_source(context, data):
    with lanescope.profile() as profile:
        program = cl.link_program(context, [cl.Program(context, SOURCE).compile()])
        cl.Kernel(program, "twice")(cl.CommandQueue(context), (8,), None, data)
    (recording,) = profile.recordings
    assert [k.name for k in kinds(recording, "Host")] == ["compile", "link", "enqueue twice"]
    assert spent(recording)["Host: building"] == (2, None)
    assert recording.listings["opencl"].text.count("void twice") == 1
    assert "__kernel void twice" in text_of(recording, recording.kernels[0].site)


def test_copies_of_shared_memory_have_their_direction_and_size(context):
    ones = np.ones(1024, np.float32)
    with lanescope.profile() as profile:
        queue = cl.CommandQueue(context)
        array = cl.array.to_device(queue, ones, cl.tools.SVMAllocator(context, queue=queue))
        assert (array * 2).get().sum() == 2048
        shared = cl.SVM(cl.csvm_empty(context, 1024, np.float32)[:512])
        cl.enqueue_copy(queue, shared, array.data, byte_count=2048)
    totals = spent(profile.recordings[0])
    assert totals["Device: copies in"] == (1, 4096)
    assert totals["Device: copies out"] == (1, 4096)
    assert totals["Device: copies and fills within it"] == (1, 2048)


def test_an_empty_range_is_no_launch(context, data):
    with lanescope.profile() as profile:
        queue, twice = cl.CommandQueue(context), cl.Program(context, SOURCE).build().twice
        twice(queue, (0,), None, data, allow_empty_ndrange=True)
        twice(queue, (8,), None, data)
    assert launches(profile.recordings[0]) == {"twice": 1}


def test_local_memory_is_the_most_of_any_launch(context, data):
    source = """__kernel void share(__global float *a, __local float *t) {
        t[get_local_id(0)] = 1; barrier(CLK_LOCAL_MEM_FENCE); a[get_global_id(0)] = t[0]; }"""
    with lanescope.profile() as profile:
        queue, share = cl.CommandQueue(context), cl.Program(context, source).build().share
        for size in (256, 32768, 512):
            share(queue, (1024,), (64,), data, cl.LocalMemory(size))
    assert profile.recordings[0].kernels[0].local_bytes == 32768


def test_kernels_of_one_name_are_one_only_if_built_alike(context, data):
    source = "__kernel void fill(__global int *a) { a[0] = N; }"
    with lanescope.profile() as profile:
        queue = cl.CommandQueue(context)
        for body in ("a[i] += 1", "a[i] = 2 * a[i]"):
            ElementwiseKernel(context, "int *a", body)(cl.array.Array(queue, 8, "i4", data=data))
        for options in ("-w -D N=1", ["-w", "-DN=2"], "-w -DN=1"):
            cl.Program(context, source).build(options).fill(queue, (1,), None, data)
    (recording,) = profile.recordings
    assert launches(recording) == {
        "elwise_kernel (program 1)": 1,
        "elwise_kernel (program 2)": 1,
        "fill (-DN=1)": 2,
        "fill (-DN=2)": 1,
    }
    assert {kind.name for kind in kinds(recording, "Kernels")} == set(launches(recording))


def test_a_definition_is_told_from_comments_declarations_and_calls():
    source = "/* f(x) {\n*/ void f(int a);\nvoid g() { f(1); }\n__kernel void\nf(int a)\n{}"
    assert kernel_line(source, "f") == 5
    assert kernel_line(source, "h") is None


def test_a_source_that_was_edited_after_reading_keeps_its_other_lines(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "a.cl").write_text("int size = SIZE;\n__kernel void first() {\n}\n")
    (tmp_path / "main.py").write_text("source = open('kernels/a.cl').read()\n")
    built = "#define N 4\nint size = 64;\n__kernel void first() {\n}\n"
    spans = origins(built, [str(tmp_path / "main.py")])
    assert [span and span.line for span in spans] == [None, None, 2, 3, None]


def test_our_own_runtime_may_be_the_first_to_import_pyopencl():
    module = "lanescope.engine.runtime.opencl.clocks"
    script = f"import lanescope\nwith lanescope.profile(): import {module}"
    subprocess.run([sys.executable, "-c", script], check=True)
