#!/usr/bin/env python3
"""Profiles a slow schedule for each GPU rule, and measures the fixes that its finding offers.

    python benchmarks/gpu_findings.py [--target halide:cuda] [--shrink N] [RULE ...]

Times are those of the kernels, taken in turns. It fails unless each rule fires, and one of its
fixes keeps the output and gains a tenth. `saturated-unit` needs NVIDIA's counters.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import textwrap
from pathlib import Path

from lanescope.base.errors import LanescopeError
from lanescope.measure.outputs import compare_outputs
from lanescope.measure.timing import Contender, measure_speedup
from lanescope.profiler.options import Options
from lanescope.profiler.targets import open_target
from lanescope.programs import Program, run_program
from lanescope.rewrite.captured import CapturedPipeline
from lanescope.rewrite.changes import ScheduleChange

PRELUDE = """\
import halide as hl
import numpy as np

x, y, d, xi, yi = hl.vars("x y d xi yi")
f, g, n = hl.Func("f"), hl.Func("g"), max(4096 // {shrink}, 256)


def data(width, height, type=np.float32):
    pixels = np.random.default_rng(width).integers(0, 256, (height, width), np.uint8)
    return hl.Buffer(pixels.astype(type)).copy()

"""
CASES = {
    "recompute": """
        left, right = data(n + 4, n + 4, np.uint8), data(n + 36, n + 4, np.uint8)
        difference = hl.absd(left[x, y], right[x + d, y])
        g[x, y, d] = hl.u16(hl.sqrt(hl.f32(difference)) * 16)
        window, shifts = hl.RDom([(0, 5), (0, 5)]), hl.RDom([(0, 16)])
        cost = hl.Func("cost")
        cost[x, y, d] = hl.sum(g[x + window.x, y + window.y, d])
        f[x, y] = hl.argmin(cost[x, y, shifts.x])[0]
        f.gpu_tile(x, y, xi, yi, 32, 8)
        f.realize([n, n])
    """,
    "low-occupancy": """
        image = data(2 * n + 2, n + 2, np.uint8)  # with floats, an H100 waits for DRAM anyway
        g[x, y] = hl.f32(image[x, y]) + image[x + 1, y] + image[x + 2, y]
        f[x, y] = hl.u8((g[x, y] + g[x, y + 1] + g[x, y + 2]) / 9)
        f.tile(x, y, xi, yi, 32, 256).reorder(yi, xi).gpu_blocks(x, y).gpu_threads(xi)
        g.compute_at(f, x).reorder(y, x).gpu_threads(x)
        f.realize([2 * n, n])
    """,
    "spills": """
        image = data(n + 6, n + 6, np.uint8)
        window, bins = hl.RDom([(0, 7), (0, 7)]), hl.RDom([(0, 32)])
        g[d, x, y] = 0
        g[hl.i32(image[x + window.x, y + window.y] >> 3), x, y] += 1
        f[x, y] = hl.argmax(g[bins.x, x, y])[0]
        f.gpu_tile(x, y, xi, yi, 32, 4)
        g.compute_at(f, xi)
        f.realize([n, n])
    """,
    "saturated-unit": """
        image = data(n + 8, n + 8)
        f[x, y] = sum(image[x + k % 9, y + k // 9] * (k / 128) for k in range(81))
        f.gpu_tile(x, y, xi, yi, 32, 4)
        f.realize([n, n])
    """,
    "serial-loop": """
        image, r = data(n // 2, 4 * n, np.int32), hl.RDom([(0, 4 * n)])
        f[x] = 0
        f[x] += image[x, r.x]
        f.gpu_tile(x, xi, 32).update().gpu_tile(x, xi, 32)
        f.realize([n // 2])
    """,
    "dram-intermediate": """
        image = data(2 * n + 2, n + 2)
        g[x, y] = image[x, y] + image[x + 1, y] + image[x + 2, y]
        f[x, y] = g[x, y] + g[x, y + 1] + g[x, y + 2]
        g.compute_root().gpu_tile(x, y, xi, yi, 32, 8)
        f.gpu_tile(x, y, xi, yi, 32, 8)
        f.realize([2 * n, n])
    """,
    "partial-wave": """
        points, r = data(35 * n, 1), hl.RDom([(0, 1024)])
        f[x] = hl.sum(hl.sqrt(points[x, 0] + r.x))
        f.gpu_tile(x, xi, 1024)
        f.realize([35 * n])
    """,
    "bank-conflicts": """
        image = data(n, 2 * n, np.uint8)  # here too
        g[x, y] = hl.i32(image[x, y]) * 3
        f[x, y] = hl.u8(g[y, x] >> 2)
        f.tile(x, y, xi, yi, 32, 32).unroll(yi, 4).gpu_blocks(x, y).gpu_threads(xi, yi)
        g.compute_at(f, x).unroll(y, 4).gpu_threads(x, y)
        f.realize([2 * n, n])
    """,
    "small-work-groups": """
        image = data(n, n)
        f[x, y] = image[x, y] * 2
        f.gpu_tile(x, y, xi, yi, 2, 2)
        f.realize([n, n])
    """,
}
PLAIN = """\
import pyopencl as cl

queue, count = cl.CommandQueue(cl.create_some_context(interactive=False)), (1 << 24) // {shrink}
source = "__kernel void fill(__global int *out) {{ out[get_global_id(0)] = get_global_id(0); }}"
fill = cl.Program(queue.context, source).build().fill
out = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 * count)
for _ in range(8):
    fill(queue, (count,), ({size},), out)
queue.finish()
"""
COUNTED = ("saturated-unit", "bank-conflicts")  # the others must do without counters
LEAST_GAIN = 1.1


def measure(rule: str, path: Path, options: Options) -> bool:
    capture = run_program(Program(path), options)
    capture.check()
    (recording,) = capture.profile().recordings
    found = ", ".join(f"{each.rule} {each.cost:.0%}" for each in recording.findings)
    print(f"{rule} on {recording.facts.get('device')}: {found or 'no findings'}")
    finding = next((each for each in recording.findings if each.rule == rule), None)
    if finding is None:
        return False
    print(f"    {finding.message}. {finding.evidence}")
    target, pipeline, gains = open_target(options), CapturedPipeline(capture.calls[0]), [0.0]
    old = Contender(target, ScheduleChange().made_to(pipeline))
    for fix in finding.fixes:
        try:
            change = ScheduleChange(tuple(fix.directives), frozenset(fix.drops))
            new = Contender(target, change.made_to(pipeline))
        except LanescopeError as error:
            print(f"    {fix.title}: {error.cause}")
            continue
        is_right = compare_outputs(old.outputs(), new.outputs(), True).is_right
        speedup = measure_speedup(old, new, 0.1)
        times = f"{speedup.old * 1e6:.0f} to {speedup.new * 1e6:.0f} us, {speedup.gain.value:.2f}x"
        print(f"    {fix.title}: {times}{'' if is_right else ', DIFFERS'}", flush=True)
        gains.append(speedup.gain.value * is_right)
    return max(gains) >= LEAST_GAIN


def measure_plain(path: Path, shrink: int) -> bool:
    """A PyOpenCL program with a local size of 1, and then with the size that the advice names."""
    rules, seconds = [], []
    for size in (1, 256):
        path.write_text(PLAIN.format(shrink=shrink, size=size))
        (recording,) = run_program(Program(path), Options("opencl")).profile().recordings
        rules.append([each.rule for each in recording.findings if each.cause != "program"])
        seconds.append(recording.kernels[0].min)
        print(f"plain, local size {size}: {seconds[-1] * 1e6:.0f} us, {rules[-1]}")
    return "small-work-groups" in rules[0] and seconds[0] >= LEAST_GAIN * seconds[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rules", nargs="*", default=[*CASES, "plain"])
    parser.add_argument("--target", default="opencl")
    parser.add_argument("--shrink", type=int, default=1, help="divide each side by this")
    args = parser.parse_args()
    short = []
    with tempfile.TemporaryDirectory() as folder:
        for rule in args.rules:
            path = Path(folder) / f"{rule.replace('-', '_')}.py"
            if rule == "plain":
                short += [rule] * (not measure_plain(path, args.shrink))
                continue
            path.write_text(PRELUDE.format(shrink=args.shrink) + textwrap.dedent(CASES[rule]))
            settings = {"counters": "on" if rule in COUNTED else "off"}
            if not measure(rule, path, Options(args.target, 5, images=False, settings=settings)):
                short.append(rule)
    print(
        f"No finding, or no gain: {', '.join(short)}"
        if short
        else "Every rule has a fix that helps."
    )
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
