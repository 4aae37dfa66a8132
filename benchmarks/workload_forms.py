"""The twelve workloads with no schedule, with each Func at the root, and as written."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path

from lanescope.profiler.options import Options
from lanescope.programs import Program, run_program
from lanescope.schedule.directive import Directive
from lanescope.schedule.file_text import schedule_file_text
from lanescope.tuner.analysis import outline_of

FORMS = ("none", "root", "written")
WORKLOADS = (
    *("blur", "camera", "column_scan", "conv_relu", "corners", "demosaic"),
    *("equalize", "matmul", "pyramid", "separable_int8", "sharpen", "tile_metric"),
)
# With no schedule, these would take from several seconds to hours at their own size.
_SMALLER = {
    "camera": (640, 480),
    "column_scan": (192, 108),
    "conv_relu": (30, 24),
    "equalize": (64, 48),
    "pyramid": (320, 180),
    "separable_int8": (56, 56),
}


def program_of(name: str, form: str, folder: Path) -> Program:
    """Its script, and any schedule file, are written into `folder`. A schedule there is kept."""
    homes = (
        Path(str(files("lanescope.resources"))) / "examples",
        Path(__file__).parent / "workloads",
    )
    source = next(path for home in homes if (path := home / f"{name}.py").exists())
    sizes = _SMALLER.get(name, ()) if form == "none" else ()
    arguments = ", ".join(map(repr, ["cpu" if form == "written" else "none", *sizes]))
    script = folder / f"{name}_{form}.py"
    script.write_text(
        source.read_text().partition('if __name__ == "__main__"')[0]
        + f"pipeline, outputs = build({arguments})\npipeline.realize(outputs)\n"
    )
    if form != "root":
        return Program(script)
    schedule = folder / f"{name}_schedule.py"
    if not schedule.exists():
        schedule.write_text(_all_at_the_root(Program(script)))
    return Program(script, schedule=schedule)


def _all_at_the_root(program: Program) -> str:
    capture = run_program(program, Options(images=False), timed=False)
    with capture.surroundings():
        outline = outline_of(capture.calls_of(None)[0])
    funcs = (f for f in outline.funcs.values() if f.stages and f.is_storable and not f.is_output)
    roots = [Directive("compute_root", func.key) for func in funcs]
    return schedule_file_text(roots, outline.signatures)
