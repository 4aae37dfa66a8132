#!/usr/bin/env python3
"""Kernel time of each workload's GPU schedule, beside Halide's CUDA back end on the same device.

    python benchmarks/gpu_kernels.py              # needs an NVIDIA GPU, and the extras
    python benchmarks/gpu_kernels.py --alone      # Lanescope only, on any OpenCL device
    python benchmarks/gpu_kernels.py blur benchmarks/gpu_pipelines/curve.py

Each engine lives in a process of its own, and they take turns on the device. A figure is the
median, over the runs, of the sum of a run's kernels: from OpenCL's events for Lanescope, and from
CUPTI for Halide. Halide runs as written and with its output shapes pinned, and the faster is the
baseline. A ratio above 1 means Lanescope is faster.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import runpy
import statistics
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from side_by_side import agree, pin_output_shapes

EXAMPLES = Path(__file__).parent.parent / "resources" / "examples"
SIZES = {
    "blur": (8192, 8192),
    "tile_metric": (16384, 16384),
    "sharpen": (8192, 8192),
    "corners": (8192, 8192),
    "demosaic": (8192, 8192),
    "pyramid": (8192, 8192),
    "equalize": (8192, 8192),
    "column_scan": (8192, 8192),
    "matmul": (4096, 4096),
    "conv_relu": (960, 768),
}
OTHERS = sorted(map(str, (Path(__file__).parent / "gpu_pipelines").glob("*.py")))
RUNS = 15
CUDA = "host-cuda-cuda_capability_80"


def opencl_kernels(run: Any) -> list[float]:
    from lanescope.engine.runtime.opencl.commands import CommandLog, device_seconds, logging_to

    log = CommandLog()
    with logging_to(log):
        run()
    log.settle()
    return [device_seconds(c) for c in log.commands if c.activity.category == "kernel"]


def cuda_kernels(run: Any) -> list[float]:
    from lanescope.engine.runtime.nvidia.activity import kernel_seconds

    with kernel_seconds() as seconds:
        run()
    return seconds


def serve(engine: str, folder: Path, pipe: Connection) -> None:
    """For each workload: builds it and saves its results, and then times it when told to."""
    is_ours = engine == "lanescope"
    os.environ["HL_JIT_TARGET"] = "host-opencl" if is_ours else CUDA
    sys.modules["halide"] = importlib.import_module("lanescope.halide" if is_ours else "halide")
    while request := pipe.recv():
        path, shrink = request
        workload = runpy.run_path(str(path))
        size = [
            extent // shrink for extent in SIZES.get(path.stem, workload["build"].__defaults__[1:])
        ]
        pipeline, outputs = workload["build"]("gpu", *size)
        if engine == "pinned":
            pin_output_shapes(pipeline, outputs)
        pipeline.realize(outputs)
        for output in outputs:
            output.copy_to_host()
        np.savez(folder / engine, *map(np.asarray, outputs))
        pipe.send(workload.get("TOLERANCE", 0))
        pipe.recv()

        def run(pipeline: Any = pipeline, outputs: Any = outputs) -> None:
            for _ in range(RUNS):
                pipeline.realize(outputs)
                outputs[0].device_sync()

        run()  # brings the clocks up
        seconds = (opencl_kernels if is_ours else cuda_kernels)(run)
        pipe.send(np.reshape(seconds, (RUNS, -1)))


def compare(
    name: str, pipes: dict[str, Connection], folder: Path, shrink: int
) -> tuple[bool, float]:
    path = EXAMPLES / f"{name}.py" if name in SIZES else Path(name)
    for pipe in pipes.values():
        pipe.send((path, shrink))
    tolerance = max(pipe.recv() for pipe in pipes.values())
    totals, kernels = {}, {}
    for engine, pipe in pipes.items():
        pipe.send(True)
        seconds = pipe.recv()
        totals[engine] = float(np.median(seconds.sum(axis=1))) * 1e6
        kernels[engine] = " ".join(f"{each * 1e6:.0f}" for each in np.median(seconds, axis=0))
    row, same, ratio = f"{path.stem:16} {totals['lanescope']:8.1f} us", True, 1.0
    if len(pipes) > 1:
        ours, theirs = (np.load(folder / f"{engine}.npz") for engine in ("lanescope", "written"))
        same = all(agree(ours[key], theirs[key], tolerance) for key in theirs)
        ratio = min(totals["written"], totals["pinned"]) / totals["lanescope"]
        row += f", Halide {totals['written']:8.1f} us, pinned {totals['pinned']:8.1f} us"
        row += f", {ratio:5.2f}x, {'same' if same else 'DIFFERS'}"
    if " " in kernels["lanescope"]:
        row += "".join(f"\n    {engine}'s kernels: {each}" for engine, each in kernels.items())
    print(row, flush=True)
    return same, ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "names", nargs="*", default=[*SIZES, *OTHERS], help="or files; by default all"
    )
    parser.add_argument("--alone", action="store_true", help="leave Halide out")
    parser.add_argument("--shrink", type=int, default=1, help="divide each side by this")
    parser.add_argument("--mean", type=float, default=1.1, help="least geometric mean ratio")
    parser.add_argument("--worst", type=float, default=1.0, help="least ratio of any workload")
    args = parser.parse_args()

    context, pipes = multiprocessing.get_context("spawn"), {}
    with tempfile.TemporaryDirectory() as folder:
        for engine in ("lanescope",) if args.alone else ("lanescope", "written", "pinned"):
            pipes[engine], far = context.Pipe()
            context.Process(target=serve, args=(engine, Path(folder), far), daemon=True).start()
            far.close()
        rows = [compare(name, pipes, Path(folder), args.shrink) for name in args.names]
    for pipe in pipes.values():
        pipe.send(None)
    if args.alone:
        return 0
    same, ratios = zip(*rows, strict=True)
    mean = statistics.geometric_mean(ratios)
    figures = f"mean {mean:.2f}x, median {statistics.median(ratios):.2f}x, worst {min(ratios):.2f}x"
    print(f"{sum(same)}/{len(same)} agree with Halide; {figures}")
    return 0 if all(same) and mean >= args.mean and min(ratios) >= args.worst else 1


if __name__ == "__main__":
    sys.exit(main())
