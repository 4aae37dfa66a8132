"""The peak memory of `lanescope run` on programs that make many calls on large inputs.

    python benchmarks/memory.py [NAME ...]

Each program also runs with no profile. The target is 1 GB, and one recording.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 10**9
START = """\
import numpy as np
import lanescope.halide as hl
x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
"""
PROGRAMS = {
    # One output, computed through 256 crops that keep their coordinates.
    "tiles": """
image = hl.Buffer(np.random.default_rng(0).random((4096, 4096), np.float32))
clamped = hl.BoundaryConditions.repeat_edge(image)
f[x, y] = clamped[x - 1, y] + clamped[x + 1, y]
f.vectorize(x, 8)
tile = hl.Buffer(hl.Float(32), [256, 256])
for top in range(0, 4096, 256):
    for left in range(0, 4096, 256):
        tile.set_min([left, top])
        f.realize(tile)
""",
    # A Param pans across a picture.
    "panning": """
image = hl.Buffer(np.random.default_rng(0).random((3000, 4000), np.float32))
shift = hl.Param(hl.Int(32), "shift")
f[x, y] = image[x + shift, y] * 2
f.vectorize(x, 8)
for frame in range(150):
    shift.set(frame)
    f.realize([640, 480])
""",
    # 150 photographs of 48 megapixels, each of its own size.
    "sizes": """
image = hl.ImageParam(hl.UInt(8), 2, "image")
clamped = hl.BoundaryConditions.repeat_edge(image)
f[x, y] = hl.u8((hl.u16(clamped[x - 1, y]) + clamped[x, y] + clamped[x + 1, y]) // 3)
f.vectorize(x, 32).parallel(y, 16)
for n in range(150):
    image.set(hl.Buffer(np.full((6000 + n, 8000 + n), n, np.uint8)))
    f.realize([8000 + n, 6000 + n])
""",
}


def measure(*arguments: str) -> tuple[int, float]:
    """The peak resident bytes of a Python command and its children, and its seconds."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} failed")
    return usage.ru_maxrss * 1024, time.perf_counter() - started


def main() -> int:
    print(f"{'Program':10}{'Alone':>18}{'Profiled':>18}  Recordings")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or PROGRAMS:
            script, report = Path(folder, f"{name}.py"), Path(folder, "report.json")
            script.write_text(START + PROGRAMS[name])
            profiled = measure("-m", "lanescope", "run", str(script), "--json", str(report))
            recordings = len(json.loads(report.read_text())["recordings"])
            both = (measure(str(script)), profiled)
            figures = "".join(f"{size / 1e6:7.0f} MB{seconds:6.1f} s" for size, seconds in both)
            print(f"{name:10}{figures}  {recordings:10}")
            missed |= profiled[0] > TARGET or recordings != 1
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
