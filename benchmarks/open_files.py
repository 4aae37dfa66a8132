"""How long a large trace and a large profile take, from the file to the first picture.

    python benchmarks/open_files.py [--only NAME] [--megabytes 500] [--blocks 10000000]

Each file is made in a temporary folder, and then opened in a new process that already shows an
empty timeline. The file is in the system's page cache. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from lanescope.profiler import formats
from lanescope.profiler.formats.chrome import parts
from lanescope.profiler.recording import BlockKind, Lane, Recording

TRACE_SECONDS, TRACE_BYTES, PROFILE_SECONDS = 15, 2 * 10**9, 1
LANES, NAMES = 16, 500


def small_events(generator: random.Random) -> Iterator[str]:
    """Nearly as many complete events as fit in the bytes."""
    for index in itertools.count():
        name, duration = generator.randrange(NAMES), generator.randrange(1, 16000) / 1000
        yield (
            f'{{"name":"op{name}","ph":"X","pid":1,"tid":{index % LANES},'
            f'"ts":{index}.{index % 997:03},"dur":{duration}}}'
        )


def paired_events(generator: random.Random) -> Iterator[str]:
    """Begin and end events, nested two deep."""
    for index in itertools.count():
        outer, inner = generator.randrange(NAMES), generator.randrange(NAMES)
        for step, (phase, name) in enumerate(
            zip("BBEE", (outer, inner, inner, outer), strict=True)
        ):
            yield (
                f'{{"name":"op{name}","cat":"call","ph":"{phase}","pid":1,'
                f'"tid":{index % LANES},"ts":{index * 4 + step}}}'
            )


def pytorch_events(generator: random.Random) -> Iterator[str]:
    """As PyTorch writes them: nanoseconds on a large clock, many arguments, and flows."""
    for index in itertools.count():
        name, now = generator.randrange(NAMES), 1695835542514261 + index * 20
        host = f'"pid": 4242, "tid": {4242 + index % 4}, "ts": {now}.{index % 997:03}'
        device = f'"pid": 0, "tid": {7 + index % 12}, "ts": {now + 9}.{index % 991:03}'
        flow = f'"cat": "ac2g", "name": "ac2g", "id": {index}'
        yield (
            f'{{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", {host}, "dur": 5.25, '
            f'"args": {{"External id": {index}, "cbid": 211, "correlation": {index}}}}}'
        )
        yield f'{{"ph": "s", {flow}, {host}}}'
        yield (
            f'{{"ph": "X", "cat": "kernel", "name": "void elementwise_kernel<{name}>(float*)", '
            f'{device}, "dur": {generator.randrange(1, 200)}.5, "args": {{"External id": {index}, '
            f'"device": 0, "stream": 7, "correlation": {index}, "registers per thread": 32, '
            f'"blocks per SM": 1.5, "grid": [{name}, 1, 1], "block": [128, 1, 1]}}}}'
        )
        yield f'{{"ph": "f", {flow}, {device}, "bp": "e"}}'


TRACES: dict[str, Callable[[random.Random], Iterator[str]]] = {
    "small": small_events,
    "paired": paired_events,
    "pytorch": pytorch_events,
}


def make_trace(path: Path, events: Iterator[str], size: int) -> None:
    with path.open("w") as file:
        file.write('{"traceEvents": [\n' + next(events))
        while file.tell() < size:
            file.write(",\n" + ",\n".join(itertools.islice(events, 4000)))
        file.write("\n]}\n")


def make_profile(path: Path, blocks: int) -> None:
    generator = np.random.default_rng(0)
    recording = Recording("large", "cpu", kinds=[BlockKind(f"op{n}") for n in range(NAMES)])
    for index in range(LANES):
        durations, gaps = generator.integers(1, 100_000, (2, blocks // LANES))
        ends = np.cumsum(durations + gaps)
        kinds = generator.integers(0, NAMES, len(ends), np.uint16)
        recording.lanes.append(Lane(f"Thread {index}", ends - durations, durations, kinds))
        recording.length = max(recording.length, int(ends[-1]))
    formats.save([recording], path)


def open_and_draw(path: Path) -> dict[str, float]:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    from lanescope.ui.views.timeline import ParallelAnalysis
    from lanescope.workspace.selection import Selection
    from PySide6.QtWidgets import QApplication

    application = QApplication([])
    selection = Selection()
    view = ParallelAnalysis(selection)
    view.resize(1600, 900)
    view.show()
    view.grab()

    moments = [time.perf_counter()]
    (recording,) = formats.load(path, lambda done: moments.append(time.perf_counter()))
    loaded = time.perf_counter()
    selection.show(recording)
    while not view.is_ready:
        application.processEvents()
    view.grab()
    seconds = time.perf_counter() - moments[0]
    # ru_maxrss would include what the parent held when it forked.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    helpers = min(len(os.sched_getaffinity(0)), parts.MOST_PARTS) - 1
    each_helper = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return {
        "blocks": sum(len(lane.starts) for lane in recording.lanes),
        "read": loaded - moments[0],
        "seconds": seconds,
        "silence": float(np.diff([*moments, loaded]).max()),
        "peak": (int(peak) + helpers * each_helper) * 1024,  # as if all peaked at once
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=[*TRACES, "profile"])
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--blocks", type=int, default=10_000_000)
    parser.add_argument("--open", type=Path, help="measure this file in this process")
    options = parser.parse_args()
    if options.open:
        print(json.dumps(open_and_draw(options.open)))
        return 0

    missed = False
    for name in [options.only] if options.only else [*TRACES, "profile"]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            if name == "profile":
                make_profile(path, options.blocks)
            else:
                make_trace(path, TRACES[name](random.Random(0)), options.megabytes * 10**6)
            size = path.stat().st_size
            result = json.loads(subprocess.check_output([sys.executable, __file__, "--open", path]))
        if name == "profile":
            met = result["seconds"] <= PROFILE_SECONDS
        else:
            met = result["seconds"] <= TRACE_SECONDS and result["peak"] < TRACE_BYTES
        missed |= not met
        print(
            f"{name:8} {size / 1e6:4.0f} MB {result['blocks']:11,} blocks  "
            f"read {result['read']:5.2f} s  first picture {result['seconds']:5.2f} s  "
            f"peak {result['peak'] / 1e9:.2f} GB  longest without progress "
            f"{result['silence']:.2f} s  {'ok' if met else 'MISSED'}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
