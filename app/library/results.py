"""What is asked of a library, and what comes back. The window imports this."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..base.errors import LanescopeError
from ..base.files import cannot_write, check_writable, first_new, write_atomically
from ..profiler.formats.units import format_seconds


@dataclass(frozen=True)
class LibraryOrder:
    name: str  # of the function and of its files
    pipeline: str | None = None
    targets: tuple[str, ...] = ()  # without any: the program's own, or else HL_TARGET
    shapes: tuple[str, ...] = ()  # beside the captured ones: see `measure.named`
    uses_halide: bool = True  # if it is installed
    is_timed: bool = True


@dataclass(frozen=True)
class ShapeReport:
    shape: str
    target: str
    is_ours: bool  # whose code the library runs for it
    output: str  # how ours compared, or why there is none
    seconds: float | None = None
    halide_seconds: float | None = None


@dataclass(frozen=True)
class BuiltLibrary:
    archive: bytes
    header: str
    prototype: str
    shapes: list[ShapeReport]
    notes: list[str]

    def save(self, folder: Path, name: str) -> None:
        archive, header = files_of(folder, name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(folder, error) from None
        write_atomically(archive, self.archive)
        write_atomically(header, self.header)

    def lines(self) -> list[str]:
        lines, target = [self.prototype + ";"], ""
        for each in self.shapes:
            if each.target != target:
                lines.append(f"For {(target := each.target)}:")
            lines += [f"  {each.shape}", f"    {_verdict(each)}"]
        return [*lines, *self.notes]


def files_of(folder: Path, name: str) -> tuple[Path, Path]:
    """Raises an error where they cannot be written, or would replace the user's own header."""
    archive, header = folder / f"{name}.a", folder / f"{name}.h"
    for path in (archive, header):
        check_writable(first_new(path))
    if header.is_file() and f"int {name}_argv(void **args);".encode() not in header.read_bytes():
        raise LanescopeError(
            f"{header} was written neither by Halide nor by Lanescope, so it is not replaced",
            remedy="Choose another folder or name.",
        )
    return archive, header


def _verdict(shape: ShapeReport) -> str:
    ours, theirs, times = shape.seconds, shape.halide_seconds, ""
    if ours is not None:
        times = f"Lanescope {format_seconds(ours)}"
        if theirs is not None:
            times += f", Halide {format_seconds(theirs)} ({theirs / max(ours, 1e-9):.2f}x)"
        times += ". "
    return f"{times}{shape.output}. Runs {'Lanescope' if shape.is_ours else 'Halide'}'s code."
