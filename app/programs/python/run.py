"""Runs a Python script for a session: its own calls, or else those of its generators."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...engine import interception
from ...halide.generators.run import run_generators
from ...halide.internal import forget_scripts
from ...halide.schedule_file import applying
from ...profiler.mailbox import ChildSession
from ...profiler.options import RUNNING
from ...profiler.session import Session
from ...profiler.target_table import traits_of
from ..program import Program
from .children import load_main_with, preparing_children, reset_multiprocessing
from .ending import Ending
from .failures import explain
from .script import Script, our_halide

_for_life = contextlib.ExitStack()  # of a child process


def run(program: Program, session: Session) -> None:
    script, options = Script(program), session.options
    under_halide = traits_of(options.target).compiler == "halide"
    failure: BaseException | None = None
    with contextlib.ExitStack() as stack:
        stack.callback(reset_multiprocessing)
        stack.enter_context(script.environment())
        if not under_halide:
            stack.enter_context(our_halide())
            in_child = partial(
                _prepare_child, program, session.mailbox, session.features, options.pipeline
            )
            stack.enter_context(preparing_children(in_child))
        stack.enter_context(session.listening())
        options.progress(RUNNING, None)
        ending = stack.enter_context(Ending())
        try:
            with (
                contextlib.nullcontext() if under_halide else _scheduled(program, options.pipeline)
            ):
                stack.enter_context(script.importing())
                _run_to_end(script, session, ending, under_halide)
        except KeyboardInterrupt:
            failure = KeyboardInterrupt()
        except (Exception, SystemExit) as error:
            failure = explain(error, str(program.path))
        if not under_halide:
            forget_scripts()
        ending.end()
    if failure is not None:
        raise failure


def _run_to_end(script: Script, session: Session, ending: Ending, under_halide: bool) -> None:
    program, name = script.program, session.options.pipeline
    try:
        script.execute(sys.modules["__main__"])
    except (Exception, SystemExit):
        ending.await_threads()
        raise
    ending.await_threads()
    if under_halide:
        from .halide_generators import profile_generators

        profile_generators(session.target, program, name)
    elif not session.has_results and not session.names:
        run_generators(vars(sys.modules["__main__"]), program.for_generators, name)


@contextlib.contextmanager
def _scheduled(program: Program, pipeline: str | None) -> Iterator[None]:
    with applying(program.schedule, pipeline) if program.schedule else contextlib.nullcontext():
        yield


def _prepare_child(
    program: Program, mailbox: Path, features: frozenset[str], pipeline: str | None
) -> None:
    script = Script(program)
    for setting in (
        script.environment(),
        our_halide(),
        interception.intercepting(ChildSession(mailbox, features, pipeline)),
        preparing_children(partial(_prepare_child, program, mailbox, features, pipeline)),
        _scheduled(program, pipeline),
        script.importing(),
    ):
        _for_life.enter_context(setting)
    load_main_with(script.execute)
