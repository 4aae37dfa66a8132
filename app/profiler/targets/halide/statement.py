"""Halide's own statement for a pipeline, as a listing that leads back to the Funcs."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....base.source import Site
from ....engine.ir.program import Text
from .output import captured

_PRODUCE = re.compile(r"( *)produce (.+) \{")


def statement_of(hl: Any, pipeline: Any, target: Any) -> str:
    """The form whose parallel loops and kernels are still in place."""
    twin = hl.Pipeline(pipeline.outputs())  # so the script's compiled code stays
    with tempfile.TemporaryDirectory() as folder, captured():  # it warns again
        path = Path(folder, "statement")
        arguments = twin.infer_arguments()
        twin.compile_to_conceptual_stmt(str(path), arguments, hl.StmtOutputFormat.Text, target)
        return path.read_text(errors="replace")


def blamed(statement: str, sites: Mapping[str, Site]) -> Text:
    """Each line goes to the Func of the innermost `produce` around it. `sites` are by name."""
    text = Text(statement.splitlines(), [])
    around: list[tuple[str, Site | None]] = []  # the line that closes each, and its site
    for line in text.lines:
        if opened := _PRODUCE.fullmatch(line):
            around.append((opened[1] + "}", sites.get(opened[2])))
        text.sites.append(around[-1][1] if around else None)
        if around and line == around[-1][0]:
            around.pop()
    return text
