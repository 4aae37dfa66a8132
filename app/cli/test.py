"""`lanescope test`: runs operator test cases, and keeps a profile of each."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..base.files import cannot_write
from ..profiler.cases import CaseResult, ProfiledCase, case_files, keep_result
from ..profiler.target_table import DEFAULT_TARGET
from ..programs import Program
from ._host import AlsoSent, Host, run_on_host
from ._options import Settings, TargetName, parse_settings

if TYPE_CHECKING:
    from ..profiler.recording import Recording


def command(
    context: typer.Context,
    path: Annotated[str, typer.Argument(help="A folder, a test file, or FILE::CASE.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- PYTEST_ARGS]", help="Such as -k NAME or -x.")
    ] = None,
    target: TargetName = DEFAULT_TARGET,
    runs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Timed runs of each pipeline.")
    ] = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also save each case's profile here.")
    ] = None,
    host: Host = None,
    send: AlsoSent = None,
) -> None:
    """Run operator test cases under pytest, and keep a profile of each."""
    from ..profiler.options import Options
    from ..programs.python.cases import run_cases
    from ..remote.returns import hand_back

    options = Options(target, runs, images=False, settings=parse_settings(settings), is_quick=True)
    copies = _Copies(out) if out else None
    if host:
        _run_on_host(context, path, copies)

    def take(result: CaseResult, recordings: Sequence[Recording]) -> None:
        if not hand_back(ProfiledCase(result, list(recordings))) and copies:
            copies.add(result, recordings)

    results = run_cases(path, options, take, arguments or ())
    _print_results(results, target)
    if any(result.is_fault for result in results):
        raise typer.Exit(1)


def _run_on_host(context: typer.Context, path: str, copies: _Copies | None) -> None:
    program = Program.from_here(path.partition("::")[0])
    files = case_files(program.path)
    if program.path.is_dir():  # or all that is in it would be sent
        program = dataclasses.replace(program, path=program.path / "conftest.py")

    def keep(case: ProfiledCase) -> None:
        keep_result(*case)
        if copies:
            copies.add(*case)

    run_on_host(context, program, inputs=files, local_options=["--out"], take=keep)


class _Copies:
    """Saves profiles under their cases' names."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._names = folder.absolute(), Counter[str]()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(folder, error) from None

    def add(self, result: CaseResult, recordings: Sequence[Recording]) -> None:
        from ..profiler import formats

        if recordings:
            name = re.sub(
                r"[^\w.]+", "-", f"{Path(result.file).stem}.{result.name}", flags=re.ASCII
            )
            name = name[:200].rstrip("-")
            self._names[name] += 1
            repeat = f"~{self._names[name]}" if self._names[name] > 1 else ""
            formats.save(recordings, self._folder / f"{name}{repeat}.lanes")


def _print_results(results: Sequence[CaseResult], target: str) -> None:
    from ..profiler.formats.text_tables import Page
    from ..profiler.formats.units import format_count, format_seconds

    page = Page()
    page.line()
    rows = [
        [each.title, each.status, format_count(each.cycles), format_seconds(each.seconds)]
        for each in results
    ]
    time = "Simulated time" if any(each.cycles for each in results) else "Median time"
    page.table(["Case", "Result", "Cycles", time], rows, text=(0, 1))
    for result in results:
        if result.is_fault:
            cause = " ".join(result.message.splitlines()[:2])
            page.line(
                f"{result.span or result.file}: {result.name or 'on loading'}: {cause}", "red"
            )
    counts = Counter(result.status for result in results)
    page.line(f"{', '.join(f'{n} {status}' for status, n in counts.items())} on {target}.", "bold")
    if any(result.profile for result in results):
        page.line("The profiles are kept: in the IDE, choose View Profiling Result.")
