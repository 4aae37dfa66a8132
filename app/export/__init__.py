"""Writes a pipeline and its schedule as a Halide program, in Python or in C++."""

from __future__ import annotations

from .cpp import CppDialect
from .generator import GeneratorText
from .measured import Measured
from .pipeline_text import PipelineText
from .python import PythonDialect

DIALECTS: dict[str, type[PythonDialect | CppDialect]] = {
    "halide-python": PythonDialect,
    "halide-cpp": CppDialect,
}


def export_text(measured: Measured, language: str, is_generator: bool = False) -> str:
    dialect = DIALECTS[language]()
    if is_generator:
        return GeneratorText(measured, dialect).text()
    return dialect.program(PipelineText(measured, dialect).write())
