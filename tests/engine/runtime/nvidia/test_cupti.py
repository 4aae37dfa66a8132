"""What can be checked with NVIDIA's wheel alone, and no GPU."""

import ctypes
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from lanescope.engine.runtime.nvidia import activity, counters, cupti
from lanescope.engine.runtime.nvidia.sampler import Sampler
from lanescope.engine.runtime.opencl.seen import SeenProgram

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the wheel is used on Linux only")
HEADERS = "cupti_pmsampling cupti_profiler_host cupti_profiler_target cupti_target cupti_activity"
RECORDS = {1: "CUpti_ActivityMemcpy6", 4: "CUpti_ActivityAPI", 10: "CUpti_ActivityKernel10"}
# The wheel lacks the toolkit's cuda.h, of which its headers need only these.
CUDA_H = """#pragma once
#include <stdint.h>
#include <stddef.h>
#define CUDAAPI
typedef void *CUcontext, *CUstream, *CUevent, *CUfunction, *CUmodule, *CUgraph, *CUgraphNode;
typedef void *CUgraphExec, *CUaccessPolicyWindow;
typedef int CUdevice, CUresult, CUdevice_attribute, CUgraphNodeType;
typedef int CUstreamAttrID, CUstreamAttrValue;
typedef struct { char bytes[16]; } CUuuid;
"""


def test_every_struct_is_laid_out_as_the_headers_say(tmp_path):
    include = Path(cupti.library_paths()[0]).parents[1] / "include"
    names = [*HEADERS.split(), "nvperf_host", "nvperf_cuda_host"]
    text = "".join((include / f"{name}.h").read_text() for name in names)
    lines, fields = [f"#include <{name}.h>" for name in names], []
    for function in cupti.FIELDS:
        theirs = re.search(rf"{function}\(\s*(\w+_Params)", text)[1]
        ours, size = cupti.layout(function)
        lines.append(f"static_assert({theirs}_STRUCT_SIZE == {size});")
        fields += [(theirs, n, kind, getattr(ours, n).offset) for n, kind in ours._fields_]
    for name, kind in counters.RawRequest._fields_:
        offset = getattr(counters.RawRequest, name).offset
        fields.append(("NVPW_RawCounterRequest", name, kind, offset))
    for number, record in activity.RECORDS.items():
        fields += [(RECORDS[number], name, *place) for name, place in record.items()]
    for struct, name, kind, offset in fields:
        lines.append(f"static_assert(offsetof({struct}, {name}) == {offset});")
        lines.append(f"static_assert(sizeof({struct}::{name}) == {ctypes.sizeof(kind)});")
    (tmp_path / "check.cpp").write_text("\n".join(lines))
    for name in ("cuda.h", "builtin_types.h"):
        (tmp_path / name).write_text(CUDA_H if name == "cuda.h" else "")
    command = ["c++", "-std=c++17", "-fsyntax-only", "-w", "-I.", f"-I{include}", "check.cpp"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("chip", ["GH100", "AD102"])
def test_all_counters_find_a_pass(chip):
    """In a child, as CUPTI is never loaded into a process that runs programs."""
    program = f"""from {counters.__name__} import Chip
for each in Chip(b"{chip}", None).passes(): print(*each.metrics, sep=",")"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    passes = [set(line.split(",")) for line in printed.splitlines()]
    assert all(counters.BUSY in each for each in passes)
    assert set().union(*passes) >= {*counters.UNITS, *counters.STALLS, counters.CONFLICTS}
    if chip == "GH100":
        assert len(passes) == 3 and passes[0] >= counters.UNITS.keys()


def test_a_missing_wheel_names_the_extra(monkeypatch):
    monkeypatch.setattr(cupti, "WHEEL", "lanescope-no-such-wheel")
    with pytest.raises(cupti.CountersError, match=r"not installed\n.*lanescope\[nvidia\]"):
        Sampler()


def test_another_version_of_the_wheel_is_not_loaded(monkeypatch):
    monkeypatch.setattr(cupti, "VERSION", "12.1.")
    with pytest.raises(cupti.CountersError, match=f"{metadata.version(cupti.WHEEL)} is installed"):
        Sampler()


def test_the_samplers_failures_come_back_as_errors():
    with Sampler() as sampler:
        with pytest.raises(cupti.CountersError, match=r"libcuda|cuInit|does not list"):
            sampler.open(bytes(16))
        sampler._child.kill()
        with pytest.raises(cupti.CountersError, match="SIGKILL"):
            sampler.start()


def test_activity_records_become_commands(monkeypatch):
    calls = ["cuMemAlloc_v2", "cuMemcpyHtoD_v2", "cuLaunchKernel", "cuCtxSynchronize"]
    monkeypatch.setattr(activity, "_name_of", calls.__getitem__)
    records = [
        (4, {"cbid": n, "start": 100 * n, "end": 100 * n + 50, "threadId": 1, "correlationId": n})
        for n in range(4)
    ]
    copy = {"copyKind": 1, "bytes": 64, "start": 110, "end": 140, "deviceId": 0, "correlationId": 1}
    kernel = dict.fromkeys(activity.RECORDS[10], 2) | {"name": b"k", "start": 260, "end": 340}
    run = activity.read_records([(10, kernel), *records, (1, copy)], SeenProgram(""), 1000)
    assert [(c.activity.category, c.blocking, c.times) for c in run.commands] == [
        ("copy in", True, (1100, 1110, 1140)),
        ("kernel", False, (1200, 1260, 1340)),
        ("wait", False, None),
    ]
    assert (run.kernels[0].largest, run.kernels[0].local_bytes) == ((8, 8), 4)
