"""The arguments and options that the commands which run a script share."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import LanescopeError
from ..base.files import check_writable
from ..base.source import COMPILED_SUFFIXES
from ..profiler.target_table import DEFAULT_TARGET, all_targets, split_target
from ..programs import Program
from ._compiler_words import OPTION


def check_target(target: str) -> str:
    try:
        split_target(target or DEFAULT_TARGET)  # empty: the one that suits the program
    except LanescopeError as error:
        raise typer.BadParameter(f"{error.cause}. {error.remedy}", param_hint="--target") from None
    return target


ScriptPath = Annotated[Path, typer.Argument(help="A Halide program or generator, Python or C++.")]
ScriptArguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[-- SCRIPT_ARGS]",
        help="For the script; for a generator, its inputs and parameters as NAME=VALUE.",
    ),
]
TargetName = Annotated[
    str,
    typer.Option(
        metavar="T",
        callback=check_target,
        help=f"One of {all_targets()}.",
    ),
]
JudgeName = Annotated[
    str | None,
    typer.Option(
        metavar="T",
        help="What to time on. The default is halide if the program uses it, or else cpu.",
        callback=lambda target: target and check_target(target),
    ),
]
UsesHalide = Annotated[
    bool, typer.Option(help="Time schedules with Halide's compiler, if it is installed.")
]
Module = Annotated[
    str | None, typer.Option("-m", metavar="MODULE", help="Run a module, as python -m does.")
]
CompilerWords = Annotated[
    list[str] | None,
    typer.Option(
        OPTION,
        metavar="FLAG",
        help="A flag for the C++ compiler. Sources, -I, -D, -L and -l need no --cxx.",
    ),
]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="Sets HL_NUM_THREADS.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting of the target. Repeatable."),
]


def program_from(
    script: str | Path | None,
    module: str | None,
    arguments: list[str] | None,
    schedule: Path | None,
    threads: int | None = None,
    compiler_words: list[str] | None = None,
) -> Program:
    """With a module, what was taken for the script is its first argument."""
    if module is None:
        if script is None:
            raise typer.BadParameter("name a script, or a module with -m", param_hint="SCRIPT")
        words = compiler_words or []
        sources = [w for w in words if w[:1] != "-" and w.lower().endswith(COMPILED_SUFFIXES)]
        return dataclasses.replace(
            Program.from_here(script, arguments, schedule, threads),
            more_paths=tuple(Path(os.path.abspath(each)) for each in sources),
            flags=tuple(word for word in words if word not in sources),
        )
    from ..programs.python.script import module_path  # slow to load

    words = [*([] if script is None else [str(script)]), *(arguments or ())]
    program = Program.from_here(module_path(module), words, schedule, threads)
    return dataclasses.replace(program, module=module)


def check_output(flag: str, path: Path, *taken: Path | None) -> None:
    """Refuses a file that cannot be written, or that the command reads or writes otherwise."""
    if path.resolve() in (each.resolve() for each in taken if each):
        raise typer.BadParameter(f"this would overwrite {path}", param_hint=flag)
    check_writable(path)


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    for setting in settings or ():
        if "=" not in setting:
            raise typer.BadParameter(f"{setting!r} is not KEY=VALUE", param_hint="--set")
    return dict(setting.split("=", 1) for setting in settings or ())


@contextlib.contextmanager
def as_typed(script: Path | Program) -> Iterator[None]:
    """Errors name the script, and the files beside it, by the path that the user gave."""
    if isinstance(script, Program):
        script = Path(script.typed_as)
    folder = os.path.join(os.path.dirname(os.path.abspath(script)), "")
    typed = os.path.join(os.path.dirname(script), "")
    try:
        yield
    except LanescopeError as error:
        if folder == os.sep:
            raise
        retyped = LanescopeError(str(error).replace(folder, typed))
        retyped.exit_status = error.exit_status
        raise retyped from error
