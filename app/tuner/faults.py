"""A script that shows a compiler fault again, without the tuner."""

from __future__ import annotations

import textwrap

from ..profiler.target_table import on_this_cpu
from ..programs import Program
from .outline import Outline
from .space import plain_text
from .trials import Trial

_TEMPLATE = '''\
"""Reproduces a fault that the tuner found in the compiler. Run it with Python.

{detail}
"""

import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = {script!r}
SCRIPT_ARGS = {args!r}
FOLDER = {folder!r}
PIPELINE = {pipeline!r}
TARGET = {target!r}

REFERENCE = """\\
{reference}"""

FAULTY = """\\
{faulty}"""


def lanescope(*arguments):
    command = [sys.executable, "-P", "-m", "lanescope", *map(str, arguments)]
    return subprocess.run(command, cwd=FOLDER).returncode


def profile(folder, name, target, schedule):
    saved, file = folder / f"{{name}}.lanes", folder / f"{{name}}.py"
    options = ["--target", target, "--pipeline", PIPELINE, "--runs", 1, "--images", "--save", saved]
    if schedule:
        file.write_text(schedule, encoding="utf-8")
        options += ["--schedule", file]
    if status := lanescope("run", SCRIPT, *options, "--", *SCRIPT_ARGS):
        sys.exit(f"The {{name}} schedule failed, with status {{status}}.")
    return saved


with tempfile.TemporaryDirectory() as temporary:
    reference = profile(Path(temporary), "reference", {reference_target!r}, REFERENCE)
    faulty = profile(Path(temporary), "faulty", TARGET, FAULTY)
    sys.exit(lanescope("compare", reference, faulty))
'''


def reproducer(program: Program, target: str, outline: Outline, trial: Trial) -> str:
    return _TEMPLATE.format(
        detail=textwrap.fill(_quoted(f"Trial {trial.number}: {trial.outcome.detail}"), 96),
        script=str(program.path),
        args=list(program.for_generators),
        folder=str(program.folder or program.path.parent),
        pipeline=outline.name,
        target=target,
        reference_target=on_this_cpu(target),
        reference=_quoted(plain_text(outline)),
        faulty=_quoted(trial.candidate.text or ""),
    )


def _quoted(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
