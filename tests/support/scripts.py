"""Runs a script for a test: for its profile, or for its globals."""

import dataclasses
import linecache
import sys

from lanescope.programs import Program, run_program
from lanescope.programs.python.ending import Ending
from lanescope.programs.python.failures import explain
from lanescope.programs.python.script import Script, our_halide


def profile_script(path, options, *, args=(), unsaved=None, schedule=None):
    program = dataclasses.replace(Program.from_here(path, args, schedule), texts=unsaved or {})
    capture = run_program(program, options)
    capture.check()
    return capture.profile(live=True)


def run_script(path, args=()):
    """With no profile, and without the end that would clear its globals."""
    script = Script(Program.from_here(path, args))
    linecache.clearcache()
    with script.environment(), our_halide(), script.importing(), Ending() as ending:
        main = sys.modules["__main__"]
        try:
            script.execute(main)
        except (Exception, SystemExit) as error:
            raise explain(error, str(script.program.path)) from error
        ending.await_threads()
    return vars(main)
