"""A small recording that uses every part of the model, and ways to look at recordings."""

import dataclasses

import numpy as np
from lanescope.base.source import Site, Span
from lanescope.profiler.recording import (
    BlockKind,
    Column,
    Counter,
    Finding,
    FuncStats,
    KernelStats,
    Lane,
    Links,
    Listing,
    Recording,
    Table,
    Timing,
)

SCRIPT = "/home/zoë/my pipelines/blur.py"


def lane(name, blocks, group="", **more):
    """`blocks` are (start, duration, kind)."""
    starts, durations, kinds = np.array(blocks, np.int64).reshape(-1, 3).T.copy()
    return Lane(name, starts, durations, kinds.astype(np.uint16), group, **more)


def full_recording():
    """tests/profiler/formats/samples/ holds this as it was saved, so it must never change."""
    columns = {
        "bytes": Column(np.array([64, 128, 2**40, 0], np.int64)),
        "served by": Column(np.array([0, 1, 1, 0], np.uint8), ("L1", "memory")),
    }
    return Recording(
        "blur",
        "cpu",
        runs=4,
        seconds=Timing(
            0.002,
            0.0018,
            "measured",
            (0.0019, 0.0021),
            np.array([2, 1.8, 2, 2.2]) / 1000,
            0.3,
            0.01,
        ),
        length=2000,
        lanes=[
            lane(
                "Thread 1",
                [(0, 1000, 0), (0, 401, 1), (500, 0, 2), (1500, 500, 3)],
                "Pool",
                columns=columns,
            ),
            lane("Thread 0", [(100, 300, 1), (200, 300, 2), (250, 50, 2)], "Pool"),
            lane("Idle", [], "Host"),
            lane("Many", [(index * 10, 5, index % 3) for index in range(200)], "Host"),
        ],
        kinds=[
            BlockKind("task", "task"),
            BlockKind("across", "produce", 0, "assembly", 2),
            BlockKind("blur", "produce", 1, "assembly", 3, "merged: too short to time"),
            BlockKind("join", "wait"),
        ],
        links=[Links(*np.array([[0, 1], [0, 1], [1, 0], [0, 3]], np.int32), "data")],
        counters=[Counter("Memory", "bytes", np.array([0, 700]), np.array([0.0, 4096.0]))],
        sites=[
            Site(Span(SCRIPT, 1, 15, 1, 26), "across", "blur"),
            Site(Span(SCRIPT, 2, 13, 2, 25), "blur", "blur", True),
            Site(None),
        ],
        site_shares=np.array([0.25, 0.625, 0.125], np.float32),
        sources={SCRIPT: "across[x, y] = image[x, y]\nblur[x, y] = across[x, y]  # é\n"},
        listings={
            "assembly": Listing(
                "Assembly",
                "entry:\n  vpaddw ymm0, ymm0, [rsi]\n  vmovdqu [rdi], ymm0",
                np.array([-1, 0, 1], np.int32),
                np.array([0, 0.25, 0.75], np.float32),
                "estimated",
            )
        },
        funcs=[
            FuncStats("across", 0, True, 0.25, 0.0005, "sampled", 1.5, 300, 100, 4096, 2),
            FuncStats("blur", 1, False, 0.75, 0.0015),
        ],
        kernels=[KernelStats("merge_step", 378, 0.004, 1e-5, 2e-5, 1, (16, 8), 512, 0, 1e9)],
        findings=[Finding("strided-access", "across skips", 0, "stride 3", "reorder", 0.2)],
        tables=[Table("Misses", "simulated", ["Level", "Count", "Rate"], [["L1", 7, 0.5]], [1])],
        images={"blur": np.arange(12, dtype=np.uint16).reshape(3, 4)},
        output_digest="c0ffee",
        facts={"cpu": "Some CPU", "lanescope": "0.1.0"},
        notes=["Shares are sampled."],
    )


def plain(value):
    """Something that `==` compares in full, with the types of arrays and tuples."""
    if dataclasses.is_dataclass(value):
        return {
            field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    if isinstance(value, np.ndarray):
        return (value.dtype.name, value.shape, value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (type(value).__name__, [plain(item) for item in value])
    return value


def blocks(recording):
    """For each lane's name, its blocks as (name, start, duration)."""
    return {
        lane.name: [
            (recording.kinds[kind].name, start, duration)
            for kind, start, duration in zip(
                lane.kinds, lane.starts.tolist(), lane.durations.tolist(), strict=True
            )
        ]
        for lane in recording.lanes
    }


def arrows(recording):
    """Each link as the names of its two blocks."""

    def name(lane, block):
        return recording.kinds[recording.lanes[lane].kinds[block]].name

    return sorted(
        (name(*ends[:2]), name(*ends[2:]))
        for links in recording.links
        for ends in zip(
            links.from_lane, links.from_block, links.to_lane, links.to_block, strict=True
        )
    )
