"""Small recordings, written out by hand, for tests of the timeline and the views."""

import numpy as np
from lanescope.base.source import Site, Span
from lanescope.profiler.recording import (
    BlockKind,
    Column,
    Counter,
    Finding,
    FuncStats,
    KernelStats,
    Links,
    Listing,
    Recording,
    Table,
    Timing,
)

from tests.support import sample_recordings

SOURCE = """\
import halide as hl
across[x, y] = image[x - 1, y] + image[x + 1, y]
blur[x, y] = across[x, y - 1] + across[x, y + 1]
blur.parallel(y)
"""
ACROSS, ACROSS_LOAD, BLUR, PARALLEL, NOWHERE = range(5)  # sites
TASK, PRODUCE_ACROSS, PRODUCE_BLUR, SET_UP, WAIT = range(5)  # kinds


def lane(name, blocks, group=""):
    """From (start, duration, kind) in any order."""
    return sample_recordings.lane(name, sorted(blocks, key=lambda b: (b[0], -b[1])), group)


def links(pairs, label=""):
    """From ((lane, block), (lane, block))."""
    return Links(*np.array(pairs, np.int32).reshape(-1, 4).T, label)


def with_lanes(*lanes, **fields):
    """A recording with the sites and kinds above."""
    sites = [
        Site(Span("blur.py", 2, 0, 2, 48), "across", "across"),
        Site(Span("blur.py", 2, 15, 2, 30), "across", "across"),
        Site(Span("blur.py", 3, 0, 3, 48), "blur", "blur"),
        Site(Span("blur.py", 4, 0, 4, 16), "blur", "blur", approximate=True),
        Site(None),
    ]
    kinds = [
        BlockKind("task", "task", PARALLEL, "loop nest", 2),
        BlockKind("across", "produce", ACROSS, "assembly", 3),
        BlockKind("blur", "produce", BLUR, "assembly", 4),
        BlockKind("set-up", "runtime", NOWHERE, note="merged: too short to time"),
        BlockKind("join", "wait", PARALLEL),
    ]
    ends = [int((each.starts + each.durations).max(initial=0)) for each in lanes]
    fields = {"name": "blur", "target": "cpu", "length": max(ends, default=0)} | fields
    sources = {"blur.py": SOURCE}
    return Recording(lanes=list(lanes), sites=sites, kinds=kinds, sources=sources, **fields)


def blur_run(seconds=1e-3):
    """Two threads over 1000 ns, with something for every view."""
    first = [(0, 100, SET_UP), (100, 600, TASK), (100, 200, PRODUCE_ACROSS)]
    first += [(300, 400, PRODUCE_BLUR), (700, 300, WAIT)]
    second = [(500, 500, TASK), (500, 100, PRODUCE_ACROSS), (600, 400, PRODUCE_BLUR)]
    recording = with_lanes(lane("Thread 0", first), lane("Thread 1", second), runs=40)
    recording.lanes[0].columns = {
        "Rows": Column(np.array([np.nan, 32, 34, 32, np.nan])),
        "Served by": Column(np.array([0, 0, 1, 2, 0]), ("", "L1", "memory")),
    }
    recording.links = [links([((0, 2), (0, 3)), ((0, 2), (1, 2))], "reads")]
    times, values = np.array([0, 100, 700]), np.array([0.0, 4096, 0])
    recording.counters = [Counter("Memory", "bytes", times, values)]
    samples = seconds * (1 + 0.002 * np.sin(np.arange(40.0)))
    interval = (seconds * 0.999, seconds * 1.001)
    recording.seconds = Timing(seconds, samples.min(), "measured", interval, samples, 0.12, 0.004)
    loops = "produce blur:\n  parallel blur.y: 2 times:\n    across[...] = ...\n    blur[...] = ..."
    assembly = "task:\n  push rbx\n  vpaddw ymm0, ymm1\n  vpaddw ymm2, ymm0\n  vmovdqu ymm1, [rsi]"
    recording.listings = {
        "assembly": Listing(
            "Assembly",
            assembly,
            np.array([-1, NOWHERE, ACROSS, BLUR, ACROSS_LOAD], np.int32),
            np.array([0, 0.05, 0.15, 0.7, 0.1], np.float32),
            "sampled",
        ),
        "loop nest": Listing(
            "Loop nest", loops, np.array([BLUR, PARALLEL, ACROSS, BLUR], np.int32)
        ),
    }
    recording.funcs = [
        FuncStats(
            "across", ACROSS, False, 0.3, 0.3 * seconds, "measured", 1.0, 3000, 1000, 4096, 2
        ),
        FuncStats("blur", BLUR, False, 0.7, 0.7 * seconds, "measured", 1.5, 1000, 1000),
    ]
    recording.kernels = [KernelStats("blur", 4, 0.002, 0.0004, 0.0006, BLUR, (16, 8))]
    recording.findings = [
        Finding("recompute", "across is computed 3 times", ACROSS, "3,000 points", "Store it", 0.2)
    ]
    rows = [["across", 7], ["blur", 90]]
    recording.tables = [Table("Misses", "simulated", ["Func", "L1"], rows, [ACROSS, BLUR])]
    recording.images = {"blur": (np.arange(48, dtype=np.uint8) * 5).reshape(6, 8)}
    recording.output_digest, recording.facts = "abc", {"threads": "2"}
    recording.notes = ["The timeline comes from a run of its own."]
    return recording
