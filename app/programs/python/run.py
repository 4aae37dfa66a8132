"""Runs a Python script for a session: its own calls, or else those of its generators."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...base import phases
from ...engine import interception
from ...halide.internal import forget_scripts
from ...halide.schedule_file import applying
from ...profiler.mailbox import ChildSession
from ...profiler.options import RUNNING
from ...profiler.session import Session
from ...profiler.target_table import traits_of
from ..program import Program
from .children import (
    load_main_with,
    noting_other_pythons,
    preparing_children,
    reset_multiprocessing,
)
from .ending import Ending
from .failures import explain
from .listening import listening
from .scopes import ScopeNotes
from .script import Script, our_halide
from .uncalled import OurLanguage, ScriptLanguage, call_built


def run(program: Program, session: Session) -> None:
    """To be timed under Halide's compiler, a script runs on Halide itself, which takes any."""
    script, options = Script(program), session.options
    on_halide = session.timed and traits_of(options.target).compiler == "halide"
    failure: BaseException | None = None
    with contextlib.ExitStack() as stack:
        stack.callback(reset_multiprocessing)
        stack.enter_context(script.environment())
        if not on_halide:
            stack.enter_context(our_halide())
        stack.enter_context(capturing_children(program, session, on_halide))
        stack.enter_context(noting_other_pythons(session.notes))
        stack.enter_context(listening(session))
        notes = ScopeNotes(session.edits)
        stack.enter_context(notes.watching())
        options.progress(RUNNING, None)
        ending = stack.enter_context(Ending())
        try:
            with _language(program, on_halide, options.pipeline, notes) as language:
                stack.enter_context(script.importing())
                _run_to_end(script, ending, language, session)
        except KeyboardInterrupt:
            failure = KeyboardInterrupt()
        except (Exception, SystemExit) as error:
            failure = explain(error, str(program.path))
        forget_scripts()
        ending.run_handlers()
        session.phases.end()
        ending.end()
    if failure is not None:
        raise failure


def capturing_children(
    program: Program, session: Session, on_halide: bool
) -> contextlib.AbstractContextManager[None]:
    """Meanwhile a worker that `multiprocessing` starts afresh sends the session its calls."""
    shared = session.mailbox, session.features, session.options.pipeline
    return preparing_children(partial(_prepare_child, program, on_halide, *shared))


def _run_to_end(script: Script, ending: Ending, language: ScriptLanguage, session: Session) -> None:
    main = sys.modules["__main__"]
    session.phases.begin(os.path.basename(script.program.name))
    try:
        script.execute(main)
    except (Exception, SystemExit):
        ending.await_threads()
        # It is the script's own error that counts.
        with contextlib.suppress(Exception), phases.during(phases.ASIDE):
            call_built(language, vars(main), script.program, session)
        raise
    ending.await_threads()
    with phases.during(phases.ASIDE):  # these calls are of our making
        call_built(language, vars(main), script.program, session)
        if not (session.has_results or session.names or session.notes):
            session.generators = language.settings(vars(main))
            language.run(vars(main), script.program.for_generators, session.options.pipeline, None)


@contextlib.contextmanager
def _language(
    program: Program, on_halide: bool, pipeline: str | None, notes: ScopeNotes | None = None
) -> Iterator[ScriptLanguage]:
    """Applies the schedule file meanwhile."""
    if on_halide:
        from .real_halide import watching  # which a script on our language need not wait for

        forget_scripts()
        with watching(program.schedule, pipeline) as generators:
            if notes is not None:
                notes.twin_of = generators.mirror.known_twin
            yield generators
    else:
        with applying(program.schedule, pipeline) if program.schedule else contextlib.nullcontext():
            yield OurLanguage()


def _prepare_child(
    program: Program, on_halide: bool, mailbox: Path, features: frozenset[str], pipeline: str | None
) -> None:
    script, for_life = Script(program), contextlib.ExitStack()
    atexit.register(for_life.close)
    for setting in (
        script.environment(),
        contextlib.nullcontext() if on_halide else our_halide(),
        interception.intercepting(ChildSession(mailbox, features, pipeline)),
        preparing_children(
            partial(_prepare_child, program, on_halide, mailbox, features, pipeline)
        ),
        _language(program, on_halide, pipeline),
        script.importing(),
    ):
        for_life.enter_context(setting)
    load_main_with(script.execute)
