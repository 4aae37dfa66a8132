"""Runs a script with no session."""

from __future__ import annotations

import dataclasses
import linecache
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from ...profiler.options import Options
from ...profiler.profile import Profile
from .. import Program, run_program
from .ending import Ending
from .failures import explain
from .script import Script, our_halide

Unsaved = Mapping[str, str] | Mapping[Path, str]


def _program(
    path: Path | str, args: Sequence[str], unsaved: Unsaved | None, schedule: Path | None = None
) -> Program:
    texts = {str(file): text for file, text in (unsaved or {}).items()}
    return dataclasses.replace(Program.from_here(path, args, schedule), texts=texts)


def profile_script(
    path: Path | str,
    options: Options,
    *,
    args: Sequence[str] = (),
    unsaved: Unsaved | None = None,
    schedule: Path | None = None,
    live: bool = True,
) -> Profile:
    capture = run_program(_program(path, args, unsaved, schedule), options)
    capture.check()
    return capture.profile(live)


def run_script(
    path: Path | str,
    args: Sequence[str] = (),
    unsaved: Unsaved | None = None,
    real_halide: bool = False,
    *,
    around: AbstractContextManager[object] | None = None,
    then: Callable[[dict[str, Any]], object] | None = None,
) -> dict[str, Any]:
    """Returns its globals. `around` is held while it runs, and `then` gets the globals."""
    script = Script(_program(path, args, unsaved))
    linecache.clearcache()
    with script.environment(), nullcontext() if real_halide else our_halide():
        main = sys.modules["__main__"]
        try:
            with around or nullcontext(), script.importing(), Ending() as ending:
                script.execute(main)
                ending.await_threads()
                if then is not None:
                    then(vars(main))
        except (Exception, SystemExit) as error:
            raise explain(error, str(script.program.path)) from error
    return vars(main)
