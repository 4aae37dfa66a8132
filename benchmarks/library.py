#!/usr/bin/env python3
"""Links one C program in turn with Lanescope's library and with Halide's, for each workload.

    python benchmarks/library.py                              # the twelve workloads
    python benchmarks/library.py --target arm-64-linux        # under qemu, so only the outputs
    python benchmarks/library.py benchmarks/pipelines/*.py --mean 0

Halide builds its library from the script, with no Lanescope. Outputs are compared at the built
shape and at three others, then with eight threads calling at once. The times are of the built
shape, in alternating turns. A ratio above 1 means that Lanescope's library is faster.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from lanescope.base.errors import HalideError
from lanescope.engine.ir.pipeline import Dim
from lanescope.engine.lower import build_program
from lanescope.halide.buffers import host_memory
from lanescope.halide.pipelines.declarations import noting_declarations
from lanescope.library.building import library_of
from lanescope.library.caller import Caller, compile_caller
from lanescope.library.calls import choose_calls
from lanescope.library.interface import Interface
from lanescope.library.results import LibraryOrder
from lanescope.library.runtime import write_headers
from lanescope.library.targets import levels_of
from lanescope.library.toolchain import Toolchain
from lanescope.measure.timing import in_turns, speedup_of
from lanescope.profiler.calls import Call
from lanescope.profiler.options import Options, no_progress
from lanescope.programs import Program, run_program
from side_by_side import agree

HERE = Path(__file__).parent
EXAMPLES = """blur tile_metric sharpen corners demosaic pyramid equalize column_scan matmul
    conv_relu""".split()  # noqa: SIM905
WORKLOADS = [
    *(HERE.parent / "resources" / "examples" / f"{name}.py" for name in EXAMPLES),
    *(HERE / "workloads" / f"{name}.py" for name in ("camera", "separable_int8")),
]
NAME, ROUNDS, THREADS = "pipeline", 24, 8


def halides_library(script: Path, target: str, prefix: Path) -> int:
    """Each Buffer is an argument, in the order in which they were made. Gives the tolerance."""
    import halide as hl

    workload = runpy.run_path(str(script))
    pipeline, _ = workload["build"]("cpu")
    if prefix.with_suffix(".a").exists():
        return workload.get("TOLERANCE", 0)
    params = pipeline.infer_arguments()
    buffers = pipeline.compile_to_module(params, NAME, hl.Target(target)).buffers()
    buffers.sort(key=lambda each: (len(each.name()), each.name()))
    arguments = [hl.Argument(each) for each in buffers] + params
    pipeline.compile_to_static_library(str(prefix), arguments, NAME, hl.Target(target))
    return workload.get("TOLERANCE", 0)


def with_outputs(call: Call, change: Callable[[Dim], Dim], padding: int = 0) -> Call:
    """Changes each dimension of the outputs in which the schedule allows that."""
    inputs, found = call.arrays[: len(call.pipeline.inputs)], call
    order = host_memory.storage_order(call.shapes[-1])
    for d in order:
        dims = [change(dim) if n == d else dim for n, dim in enumerate(found.shapes[-1])]
        extents = [dim.extent + padding * (n == order[-2]) for n, dim in enumerate(dims)]
        strides = host_memory.dense_strides(extents, order)
        shape = [dim._replace(stride=each) for dim, each in zip(dims, strides, strict=True)]
        outputs = [host_memory.allocate(each.type, shape) for each in call.outputs]
        with contextlib.suppress(HalideError):
            tried = call.with_arrays([*inputs, *outputs])
            build_program(tried.pipeline, tried.shapes, tried.values)
            found = tried
    return found


def other_calls(call: Call) -> list[Call]:
    """One that is smaller, one that lies elsewhere, and one with gaps between its rows."""
    others = [
        with_outputs(call, lambda dim: dim._replace(extent=dim.extent * 3 // 4 | 1)),
        with_outputs(call, lambda dim: Dim(dim.extent // 4, max(dim.extent // 2, 1), 0)),
        with_outputs(call, lambda dim: dim, padding=16),
    ]
    for n, other in enumerate(others):
        if other.shapes == call.shapes:  # the pipeline bounds its output, so only strides are free
            others[n] = with_outputs(call, lambda dim: dim, padding=1 + 2 * n)
    assert len({each.shapes for each in (call, *others)}) == 4
    return others


def compare(script: Path, target: str, folder: Path) -> tuple[bool, float | None]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        tolerance = pool.apply(halides_library, (script, target, folder / "halides"))
    order = LibraryOrder(NAME, targets=(target,))
    with noting_declarations() as noted:
        capture = run_program(Program.from_here(script), Options(), timed=False)
    with capture.surroundings():
        chosen = choose_calls(capture, noted, order)
        library = library_of(chosen, order, no_progress)
    library.save(folder, NAME)

    (level,), call = levels_of([target]), chosen.calls[0]
    toolchain, interface = Toolchain(level.machine, folder), Interface(call, None, False)
    write_headers(toolchain)
    main = compile_caller(toolchain, NAME)
    theirs, ours = (toolchain.link(main, [folder / f"{each}.a"]) for each in ("halides", NAME))
    cases = [interface.case_of(each) for each in (call, *other_calls(call))]

    def outputs(program: Path, numbers: Sequence[int]) -> list[np.ndarray]:
        with Caller(toolchain, program, interface, [cases[n] for n in numbers]) as caller:
            return [each.copy() for each in caller.outputs()]

    alone, same = [], True
    for number in range(len(cases)):
        alone.append(outputs(ours, [number]))
        pairs = zip(alone[-1], outputs(theirs, [number]), strict=True)
        same &= all(agree(a, b, tolerance) for a, b in pairs)
    mixed = [0] * (THREADS - 3) + [1, 2, 3]
    # At another shape two of Halide's tasks may write one row, and round it differently.
    wanted = [(each, n > 0) for n in mixed for each in alone[n]]
    together = all(
        agree(a, b, tolerance) if is_other else np.array_equal(a, b)
        for a, (b, is_other) in zip(outputs(ours, mixed), wanted, strict=True)
    )
    row = f"{script.stem:15} {'same' if same else 'DIFFERS':8}"
    row += f"threads {'agree' if together else 'DIFFER':7}"
    row += f"{'Lanescope' if library.shapes[0].is_ours else 'Halide':>9}'s code"
    if not level.runs_here:
        print(row, flush=True)
        return same and together and library.shapes[0].is_ours, None

    def turn(caller: Caller) -> Callable[[], float]:
        """The other's workers first fall asleep."""
        return lambda: time.sleep(0.003) or caller.turn(0.02)

    with (
        Caller(toolchain, theirs, interface, cases[:1]) as old,
        Caller(toolchain, ours, interface, cases[:1]) as new,
    ):
        speedup = speedup_of(list(islice(in_turns([turn(old), turn(new)]), ROUNDS)))
    times = f"{speedup.new * 1e3:8.3f} ms, Halide {speedup.old * 1e3:8.3f} ms"
    print(f"{row} {times}, {speedup.gain.value:.2f}x", flush=True)
    return same and together, speedup.gain.value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", type=Path, default=WORKLOADS)
    parser.add_argument("--target", default="host")
    parser.add_argument("--mean", type=float, default=1.3, help="least geometric mean ratio")
    parser.add_argument("--keep", type=Path, help="a folder for the libraries; Halide's are reused")
    args = parser.parse_args()

    rows = []
    for script in args.workloads:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(args.keep or scratch, args.target, script.stem).absolute()
            folder.mkdir(parents=True, exist_ok=True)
            rows.append(compare(script, args.target, folder))
    same, ratios = [row[0] for row in rows], [row[1] for row in rows if row[1]]
    print(f"{sum(same)}/{len(same)} agree with Halide")
    if not ratios:
        return int(not all(same))
    mean = statistics.geometric_mean(ratios)
    print(f"mean {mean:.2f}x, worst {min(ratios):.2f}x")
    return int(not all(same) or mean < args.mean)


if __name__ == "__main__":
    sys.exit(main())
