"""The command line: one file a command.

`NAME.py` in this folder is `lanescope NAME`: it defines a Typer function called `command`, and
imports what is heavy inside that function. Files that start with an underscore are not commands.
A command fails by raising `LanescopeError` (status 1) or `typer.BadParameter` (status 2).
"""

from __future__ import annotations

import contextlib
import difflib
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence

from .. import __version__
from ..base.errors import LanescopeError
from . import _compiler_words

SUCCESS, FAULT, WRONG_CALL, INTERRUPTED = 0, 1, 2, 130
# Each runs in a process of its own, which a script may crash.
_RUN_SCRIPTS = ("run", "test", "fix", "apply", "export", "tune", "build")

_HELP = """Shows why an image or array pipeline is slow, and makes it fast.

`lanescope [PATH]` opens the IDE on a program, a folder or a profile.
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command line, by default this process's own, and returns its exit status."""
    _tolerate_narrow_encodings()
    words = list(sys.argv[1:] if arguments is None else arguments)
    # A program that calls this with words of its own must not be forked.
    is_the_command = arguments is None and words == sys.orig_argv[-len(words) :]
    if is_the_command and words[0] in _RUN_SCRIPTS:
        from ._supervisor import supervised

        return _status_of(lambda: supervised(lambda: main(words)))
    return _status_of(lambda: _dispatch(words))


def _status_of(command: Callable[[], int]) -> int:
    try:
        return command()
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("LANESCOPE_DEBUG"):
            raise
        print(_describe(error), file=sys.stderr)
        return error.exit_status if isinstance(error, LanescopeError) else FAULT


def _dispatch(arguments: list[str]) -> int:
    names = [info.name for info in pkgutil.iter_modules(__path__) if info.name[0] != "_"]
    first = arguments[0] if arguments else ""
    if first == "--version":
        print(f"lanescope {__version__}")
        return SUCCESS
    if first in ("-h", "--help"):
        return _invoke(names, "lanescope", arguments)
    if first in names:
        return _invoke([first], f"lanescope {first}", _compiler_words.marked(arguments[1:]))
    if first.isidentifier() and not os.path.exists(first):
        close = difflib.get_close_matches(first, names, n=1)
        hint = f"Did you mean `lanescope {close[0]}`?" if close else "Try `lanescope --help`."
        print(f"lanescope: no command or file is called {first!r}\n{hint}", file=sys.stderr)
        return WRONG_CALL
    return _invoke(["_ide"], "lanescope", arguments)


def _invoke(modules: list[str], program: str, arguments: list[str]) -> int:
    import typer

    settings = {"help_option_names": ["-h", "--help"]}
    application = typer.Typer(
        help=_HELP if len(modules) > 1 else None,
        add_completion=False,
        rich_markup_mode=None,
        context_settings=settings,
    )
    for name in modules:
        module = importlib.import_module(f".{name}", __name__)
        application.command(name, context_settings=settings)(module.command)
    try:
        typer.main.get_command(application).main(arguments, prog_name=program, obj=arguments)
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return end.code or SUCCESS
        print(end.code, file=sys.stderr)  # a script's own sys.exit("why")
        return FAULT
    return SUCCESS


def _describe(error: Exception) -> str:
    if isinstance(error, LanescopeError):
        return str(error)
    if isinstance(error, MemoryError):
        return "lanescope: out of memory"
    if isinstance(error, OSError):
        return f"{error.filename or 'lanescope'}: {error.strerror or error}"
    return (
        f"lanescope: internal error: {type(error).__name__}: {error}\n"
        "This is a fault in Lanescope. Set LANESCOPE_DEBUG=1 to get the details for a report."
    )


def _tolerate_narrow_encodings() -> None:
    """A name that the terminal cannot show must not cost the user the report."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        with contextlib.suppress(OSError):
            sys.stdout.reconfigure(errors="backslashreplace")
