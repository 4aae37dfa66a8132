"""Pans and zooms the Parallel Analysis view over 100 M blocks, and reports time and memory.

    xvfb-run -s "-screen 0 1920x1080x24" python benchmarks/timeline.py [--blocks N] [--lanes N]

A frame is one change of the viewport and the repaint of the whole view that follows it.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Iterable, Iterator

import numpy as np
from lanescope.base.source import Site, Span
from lanescope.profiler import formats
from lanescope.profiler.recording import BlockKind, Lane, Recording
from lanescope.profiler.recording.machine import machine_facts
from lanescope.profiler.recording.timeline.viewport import Viewport
from lanescope.ui import theme
from lanescope.ui.views.timeline import ParallelAnalysis
from lanescope.worker.restarts import resident_bytes
from lanescope.workspace.selection import Selection
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

FRAME_TARGET_MS = 16
BYTES_TARGET = 32
STALL_TARGET_MS = 100
FUNCS = ("gradient", "across", "blur", "sharpen")
PATTERN = 1 << 16  # a lane repeats a random stretch of this many blocks


def random_stretch(shape: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The starts and durations of blocks that are "flat", "nested" or "overlapping"."""
    durations = rng.integers(100, 2000, PATTERN)
    steps = durations + rng.integers(0, 300, PATTERN) * rng.integers(0, 4, PATTERN)
    if shape == "nested":  # every fourth block holds the three after it
        steps[::4] = 10
        durations[::4] = steps.reshape(-1, 4).sum(axis=1)
    starts = np.cumsum(steps) - steps
    if shape == "overlapping":  # every other block runs into the next
        durations[::2] = steps[::2] + 50
    return starts, durations


def make_lane(number: int, count: int, shape: str) -> Lane:
    rng = np.random.default_rng(number)
    starts, durations = random_stretch(shape, rng)
    period = int((starts + durations).max()) + 5_000_000
    repeats = np.arange(-(-count // PATTERN))
    kinds = rng.choice(len(FUNCS), PATTERN, p=(0.1, 0.2, 0.3, 0.4)).astype(np.uint16)
    return Lane(
        f"{shape} {number}",
        (starts + period * repeats[:, None]).ravel()[:count],
        np.resize(durations, count),
        np.resize(kinds, count),
    )


def make_recording(blocks: int, lanes: int, shapes: list[str]) -> Recording:
    recording = Recording("benchmark", "cpu")
    for number, name in enumerate(FUNCS):
        recording.sites.append(Site(Span("benchmark.py", number + 1, 0, number + 1, 1), name, name))
        recording.kinds.append(BlockKind(name, "produce", number))
    for number in range(lanes):
        recording.lanes.append(make_lane(number, blocks // lanes, shapes[number % len(shapes)]))
    recording.length = min(int(lane.starts[-1]) for lane in recording.lanes)
    return recording


def load(view: ParallelAnalysis, recording: Recording) -> tuple[float, float]:
    """The seconds until the first picture, and the longest stall of the event loop meanwhile."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=1), [time.perf_counter()]

    def tick() -> None:
        ticks.append(time.perf_counter())
        if view.is_ready:
            loop.quit()

    timer.timeout.connect(tick)
    timer.start()
    view.selection.show(recording)
    loop.exec()
    view.repaint()
    ticks.append(time.perf_counter())
    return ticks[-1] - ticks[0], float(np.diff(ticks).max())


def zooming(whole: Viewport) -> Iterator[Viewport]:
    """From the whole run down to single blocks, and out again, at three places."""
    for place in (0.2, 0.5, 0.85):
        views = [whole]
        while views[-1].span > 5000:
            views.append(views[-1].zoomed(1.35, place))
        yield from views + views[::-1]


def panning(whole: Viewport) -> Iterator[Viewport]:
    """Sideways at each scale, a power of three apart."""
    view = whole.zoomed(6, 0.0)
    while view.span > 5000:
        yield from (view.panned(0.12 * step) for step in range(24))
        view = view.panned(2).zoomed(3)


def frame_times(view: ParallelAnalysis, viewports: Iterable[Viewport]) -> np.ndarray:
    times = []
    for viewport in viewports:
        if viewport.within(view.state.length) != view.state.viewport:
            start = time.perf_counter()
            view.state.look_at(viewport)
            QApplication.processEvents()  # paints it
            times.append(time.perf_counter() - start)
    return np.array(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--blocks", type=int, default=100_000_000)
    parser.add_argument("--lanes", type=int, default=16)
    parser.add_argument(
        "--shapes", default="flat,nested,flat,overlapping", help="of the lanes, in turn"
    )
    parser.add_argument("--profile", metavar="FILE", help="a saved one, in place of random blocks")
    parser.add_argument("--screenshot", metavar="FILE.png")
    options = parser.parse_args()

    application = QApplication([])
    theme.apply("light")
    view = ParallelAnalysis(Selection())
    view.resize(1600, 900)
    view.show()
    application.processEvents()
    before = resident_bytes(os.getpid())
    if options.profile:
        recording = max(formats.load(options.profile), key=lambda each: len(each.lanes))
    else:
        recording = make_recording(options.blocks, options.lanes, options.shapes.split(","))
    blocks = sum(len(lane.starts) for lane in recording.lanes)
    seconds, stall = load(view, recording)
    held = sum(lane.nbytes for lane in view.state.index.lanes) / blocks
    resident = (resident_bytes(os.getpid()) - before) / blocks

    rows = sum(len(lane.rows) for lane in view.state.index.lanes)
    print(f"{machine_facts().get('cpu')}, Qt platform {application.platformName()}")
    print(f"{blocks:,} blocks in {len(recording.lanes)} lanes and {rows} rows, at 1600 x 900")
    print(f"first picture: {seconds:.1f} s, stall {stall * 1e3:.0f} ms (target {STALL_TARGET_MS})")
    print(f"bytes a block: {held:.1f} in arrays, {resident:.1f} resident (target {BYTES_TARGET})")
    whole = view.state.viewport  # as the view opens: on a GPU, the last run
    for name, viewports in (("zoom", zooming), ("pan", panning)):
        times = frame_times(view, viewports(whole))
        median, high = np.percentile(times, (50, 95))
        print(
            f"{name}, {len(times)} frames: median {median:.1f} ms, 95th percentile {high:.1f} ms,"
            f" worst {times.max():.1f} ms (target {FRAME_TARGET_MS})"
        )

    view.state.look_at(whole)
    application.processEvents()
    start = time.perf_counter()
    view.canvas.refine()
    application.processEvents()
    print(f"the finer frame, once the view rests: {(time.perf_counter() - start) * 1e3:.0f} ms")
    if options.screenshot:
        view.grab().save(options.screenshot)


if __name__ == "__main__":
    main()
