"""`--host`: runs the command on another machine, and delivers its results here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from ..programs import Program

Host = Annotated[
    str | None,
    typer.Option("--host", metavar="[USER@]HOST", help="Run it on that machine, through ssh."),
]
AlsoSent = Annotated[
    list[Path] | None,
    typer.Option("--send", metavar="PATH", help="With --host: one more file or folder to send."),
]


def run_on_host(
    context: typer.Context,
    program: Program | None = None,
    *,
    inputs: Iterable[Path] = (),
    outputs: Sequence[Path | None] = (),
    kept_there: Sequence[Path] = (),
    edits_sources: bool = False,
    local_options: Sequence[str] = (),
    take: Callable[[Any], object] = lambda _: None,
) -> NoReturn:
    """`outputs` come back. `take` gets what the command hands back, and uses `local_options`."""
    import dataclasses
    import os

    from ..remote.terminal import CommandLine, run_command

    given = context.params
    also_sent = tuple(Path(os.path.abspath(each)) for each in given.get("send") or ())
    line = CommandLine(
        [context.command.name or "", *_without(context.obj, "--host", "--send", *local_options)],
        program and dataclasses.replace(program, also_sent=also_sent),
        list(inputs),
        [*filter(None, [given.get("target")]), *(given.get("settings") or ())],
        [Path(os.path.abspath(each)) for each in outputs if each],
        [Path(os.path.abspath(each)) for each in kept_there],
        edits_sources,
        prints_to_stdout=str(given.get("json")) != "-",
    )
    raise typer.Exit(run_command(given["host"], line, take, bool(given.get("install"))))


def _without(words: Sequence[str], *options: str) -> list[str]:
    """Each of the options takes a value. What follows `--` is the program's."""
    kept, remaining = list[str](), iter(words)
    for word in remaining:
        if word == "--":
            return [*kept, word, *remaining]
        if word in options:
            next(remaining, None)
        elif word.partition("=")[0] not in options:
            kept.append(word)
    return kept
