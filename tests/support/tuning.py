"""Small scripts for the tuner's tests, and a lab to try them in."""

import contextlib

from lanescope.profiler.options import Options
from lanescope.programs import Program, run_program
from lanescope.tuner.analysis import outline_of
from lanescope.tuner.lab.local import LocalLab
from lanescope.tuner.lab.processes import Deadline, Host
from lanescope.tuner.space import plain_text
from lanescope.tuner.trials import Candidate, TuningJob

PATIENCE = 300

HEAD = """\
import halide as hl
import numpy as np

rng = np.random.default_rng(0)
x, y, xi, yi = hl.vars("x y xi yi")
"""

STENCIL = (
    HEAD
    + """
pixels = rng.integers(0, 99, (70, 100), np.uint16)
image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels))
across, blur = hl.Func("across"), hl.Func("blur")
across[x, y] = (image[x - 1, y] + image[x // 2, y] + image[x + 1, y]) // 3
blur[x, y] = across[x, y - 1] + across[x, y] + across[x, y + 1]
blur.split(y, y, yi, 10).vectorize(x, 4)
across.store_at(blur, y).compute_at(blur, yi).vectorize(x, 4)
blur.realize([100, 70])
"""
)

HISTOGRAM = (
    HEAD
    + """
pixels = rng.integers(0, 32, (120, 96), np.uint8)
image = hl.Buffer(pixels)
r, scan = hl.RDom([(0, 96), (0, 120)]), hl.RDom([(1, 255)])
counts, ranked = hl.Func("counts"), hl.Func("ranked")
counts[x] = 0
counts[hl.i32(image[r.x, r.y])] += 1
counts[scan.x] += counts[scan.x - 1]
ranked[x, y] = counts[hl.i32(image[x, y])]
counts.compute_root().update(0).rfactor(r.y, yi).compute_root().update().parallel(yi)
ranked.realize([96, 120])
"""
)

PRODUCT = (
    HEAD
    + """
left, right = hl.ImageParam(hl.Float(32), 2, "left"), hl.ImageParam(hl.Float(32), 2, "right")
a, b = rng.random((30, 24), np.float32), rng.random((24, 40), np.float32)
left.set(hl.Buffer(a))
right.set(hl.Buffer(b))
k = hl.RDom([(0, 24)])
product, peak = hl.Func("product"), hl.Func("peak")
product[x, y] = hl.sum(left[k.x, y] * right[x, k.x])
peak[x, y] = hl.maximum(left[k.x, y] + right[x, k.x])
hl.Pipeline([product, peak]).realize([40, 30])
"""
)


def write(folder, text, name="script.py"):
    path = folder / name
    path.write_text(text)
    return path


@contextlib.contextmanager
def unopened(folder, text, target="cpu", **job):
    capture = run_program(Program(write(folder, text)), Options(), timed=False)
    job = TuningJob(tuple(capture.calls_of()), target, **job)
    with contextlib.closing(Host(job)) as host:
        yield LocalLab(host, job, budget=3000)


@contextlib.contextmanager
def opened(folder, text, target="cpu", **job):
    with unopened(folder, text, target, **job) as lab:
        outline = outline_of(lab.job.calls[0], lab.job.calls[1:])
        lab.open(Deadline.after(PATIENCE), plain_text(outline))
        yield lab, outline


def attempt(lab, text):
    deadline = Deadline.after(PATIENCE)
    lab.submit(Candidate("test", text), deadline)
    while not (finished := lab.collect(deadline)):
        assert deadline.left
    lab.abandon()  # so that nothing is cut short for being slower
    return finished[0][1]
