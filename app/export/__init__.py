"""Writes a pipeline and its schedule as a Halide program, in Python or in C++."""

from __future__ import annotations

from .cpp import Cpp
from .measured import Measured
from .pipeline_text import PipelineText
from .python import Python

DIALECTS = {"halide-python": Python, "halide-cpp": Cpp}


def export_text(measured: Measured, language: str) -> str:
    dialect = DIALECTS[language]()
    return dialect.program(PipelineText(measured, dialect).write())
