"""Stand-ins for an NVIDIA GPU's counters, and a profile that was recorded with real ones."""

import os
import subprocess
from pathlib import Path

import numpy as np
from lanescope.engine.runtime.nvidia.counters import BUSY
from lanescope.engine.runtime.nvidia.sampler import Samples

# The three recordings of `benchmarks/gpu_units.py --save`, with a relative path to the script, and
# only the first work-groups of each multiprocessor.
RECORDED = Path(__file__).parents[1] / "profiler" / "targets" / "samples" / "nvidia.lanes"


class FakeSampler:
    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def open(self, uuid):
        return 1

    def prepare(self, number, interval, count):
        pass

    def start(self):
        pass


def samples_of(commands, levels, interval, offset=123_456_789):
    """On a clock of their own. A level holds in all kernels, or is a dict by their names."""
    kernels = [c for c in commands if c.activity.category == "kernel"]
    origin = min(c.times[1] for c in kernels) - 7 * interval - interval // 3
    edges = np.arange(0, max(c.times[2] for c in kernels) - origin + 9 * interval, interval)
    values = {key: np.zeros(len(edges) - 1, np.float32) for key in (BUSY, *levels)}
    for kernel in kernels:
        inside = np.diff(edges.clip(kernel.times[1] - origin, kernel.times[2] - origin)) / interval
        for key, level in {BUSY: 100, **levels}.items():
            level = level.get(kernel.activity.name, 0) if isinstance(level, dict) else level
            values[key] += inside * level
    return Samples(edges[:-1] + offset, edges[1:] + offset, values)


def fake_nvidia(folder, cupti_version):
    """The variables under which a new process finds `fake_nvidia.c` as the driver and the wheel."""
    driver, source = folder / "libcuda.so.1", Path(__file__).with_name("fake_nvidia.c")
    subprocess.run(["cc", "-w", "-shared", "-fPIC", source, "-o", driver], check=True)
    libraries = ["libnvperf_host.so", "libnvperf_target.so", "libcupti.so.13"]
    for name in ("libcuda.so", *libraries):
        (folder / name).symlink_to(driver)
    (wheel := folder / f"nvidia_cuda_cupti-{cupti_version}.dist-info").mkdir()
    (wheel / "METADATA").write_text(f"Name: nvidia-cuda-cupti\nVersion: {cupti_version}\n")
    (wheel / "RECORD").write_text("".join(f"{name},,\n" for name in libraries))
    return {
        name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH")
    }
