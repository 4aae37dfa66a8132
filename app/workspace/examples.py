"""The examples, which open as the user's own copies, and the templates for new pipelines."""

from __future__ import annotations

import re
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from ..base.files import cannot_read, write_atomically
from ..profiler.target_table import GPU_TARGET, TARGETS
from ..programs import Program, default_target
from .store import data_folder, make_folder

_RESOURCES = Path(str(files("lanescope.resources"))).resolve()
EXAMPLES = _RESOURCES / "examples"
SAMPLE_PHOTO = EXAMPLES / "images" / "coffee.jpg"
_FIRST = (  # good ones to start on
    "blur.py", "photo_edges.py", "photo_zoom.py", "tile_metric_first_draft.py",
    "tile_metric_first_draft.cpp",
)  # fmt: skip
_SUMMARIES = {
    ".py": re.compile(r'\s*(?:#.*\n\s*)*"""(.*?)(?:"""|\n\n)', re.DOTALL),
    ".cpp": re.compile(r"// (.*)"),
}


class Example(NamedTuple):
    path: Path
    summary: str  # the first paragraph of its docstring
    target: str  # that it starts on

    @property
    def name(self) -> str:
        return self.path.stem if self.path.suffix == ".py" else self.path.name


def examples() -> list[Example]:
    return sorted(_samples(EXAMPLES), key=lambda sample: _rank(sample.path))


def _rank(example: Path) -> int:
    return _FIRST.index(example.name) if example.name in _FIRST else len(_FIRST)


def templates() -> list[Example]:
    return _samples(_RESOURCES / "templates")


def copies_folder() -> Path:
    return (data_folder() / "examples").resolve()


def own_copy(example: Path) -> Path:
    """Copies whatever examples and data the user does not have yet. Raises `FileError`."""
    for original in EXAMPLES.rglob("*"):
        copy = copies_folder() / original.relative_to(EXAMPLES)
        if original.is_file() and "__pycache__" not in original.parts and not copy.exists():
            make_folder(copy.parent)
            try:
                write_atomically(copy, original.read_bytes(), durable=False)
            except OSError as error:
                raise cannot_read(original, error) from None
    return copies_folder() / example.relative_to(EXAMPLES)


def original_of(copy: Path) -> Path | None:
    if not copy.is_relative_to(copies_folder()):
        return None
    original = EXAMPLES / copy.relative_to(copies_folder())
    return original if original.is_file() else None


def likely_target(script: Path, text: str) -> str:
    """For a script that has no settings yet. An example's folder may name its target."""
    is_example = script.is_relative_to(EXAMPLES) or original_of(script)
    if is_example and script.parent.name in TARGETS:
        return script.parent.name
    uses_opencl = re.search(r"^(import|from) pyopencl\b", text, re.MULTILINE)
    return GPU_TARGET if uses_opencl else default_target(Program(script))


def _samples(folder: Path) -> list[Example]:
    samples, paths = [], (path for path in folder.rglob("*") if path.suffix in _SUMMARIES)
    for path in sorted(paths, key=lambda path: (len(path.parts), path)):
        text = path.read_text(encoding="utf-8", errors="replace")
        summary = _SUMMARIES[path.suffix].match(text)
        if summary and not path.name.startswith(("_", "test_")):
            words = summary[1].replace("`", "").split()
            samples.append(Example(path, " ".join(words), likely_target(path, text)))
    return samples
