"""The options that say where recordings go, shared by the commands that yield some."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..base.files import FileError, check_writable, first_new

if TYPE_CHECKING:
    from ..profiler.recording import Recording

Save = Annotated[
    Path | None,
    typer.Option("--save", metavar="FILE.lanes", help="Save the profile, to open anywhere."),
]
Json = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Write the JSON report; - is standard output."),
]
Trace = Annotated[
    Path | None,
    typer.Option("--trace", metavar="FILE.json", help="Write Chrome Trace Event JSON."),
]
Csv = Annotated[
    Path | None,
    typer.Option("--csv", metavar="FOLDER", help="Write each table as a CSV file."),
]

STANDARD_OUTPUT = Path("-")


@contextlib.contextmanager
def prints_to_standard_error() -> Iterator[None]:
    """Also those of a program's native code and child processes."""
    with contextlib.ExitStack() as stack:
        sys.stdout.flush()
        with contextlib.suppress(OSError):  # either may be closed
            stack.callback(os.close, former := os.dup(1))
            os.dup2(2, 1)
            stack.callback(os.dup2, former, 1)
            stack.callback(sys.stdout.flush)  # a program can reach it as `sys.__stdout__`
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield


@dataclass(frozen=True)
class Outputs:
    """Make this before the work starts: it refuses a place that cannot be written."""

    save: Path | None = None
    json: Path | None = None
    trace: Path | None = None
    csv: Path | None = None
    sources: tuple[Path | None, ...] = ()  # what the command reads, which no output may replace

    def __post_init__(self) -> None:
        if STANDARD_OUTPUT in (self.save, self.trace, self.csv):
            raise typer.BadParameter("only --json can go to standard output")
        taken = {os.path.realpath(source): "the input" for source in self.sources if source}
        for flag, path in (("--save", self.save), ("--json", self.json), ("--trace", self.trace)):
            if path is None or path == STANDARD_OUTPUT:
                continue
            owner = taken.setdefault(os.path.realpath(path), flag)
            if owner != flag and not path.is_char_device():
                raise typer.BadParameter(f"{flag} and {owner} are the same file, {path}")
            check_writable(path)
        if self.csv is not None:
            check_writable(first_new(self.csv / "table.csv"))
        # A script may change the working directory before anything is written.
        for name in ("save", "json", "trace", "csv"):
            if (path := getattr(self, name)) not in (None, STANDARD_OUTPUT):
                object.__setattr__(self, name, path.absolute())

    def deliver(self, recordings: Sequence[Recording]) -> None:
        """Writes each file, even if another fails, and prints the terminal report."""
        from ..profiler import formats

        json_to_terminal = self.json == STANDARD_OUTPUT
        failures = []
        for path, write in (
            (self.save, formats.save),
            (None if json_to_terminal else self.json, formats.write_json_report),
            (self.trace, formats.write_trace),
            (self.csv, formats.write_csv_folder),
        ):
            try:
                if path is not None:
                    write(recordings, path)
            except FileError as error:
                failures.append(str(error))
        try:
            formats.print_report(recordings, sys.stderr if json_to_terminal else sys.stdout)
            if json_to_terminal:
                sys.stdout.write(formats.json_report_text(recordings))
        finally:  # the reader of a pipe may have left
            if failures:
                raise FileError("\n".join(failures))
