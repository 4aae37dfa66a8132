"""`lanescope report`: a saved profile, or a trace from another tool."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ._outputs import Csv, Json, Outputs, Save, Trace
from ._progress import progress_bar


def command(
    file: Annotated[Path, typer.Argument(help="A .lanes profile or Chrome Trace Event JSON.")],
    save: Save = None,
    json: Json = None,
    trace: Trace = None,
    csv: Csv = None,
) -> None:
    """Print or convert a saved profile, or a trace from another tool."""
    from ..profiler import formats

    outputs = Outputs(save, json, trace, csv, sources=(file,))
    with progress_bar(f"Reading {file.name}") as progress:
        recordings = formats.load(file, progress)
    outputs.deliver(recordings)
