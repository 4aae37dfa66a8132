"""Sets up the interpreter for a script, and puts everything back."""

from __future__ import annotations

import builtins
import importlib.util
import os
import site
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from ... import halide
from ...base.errors import LanescopeError
from ...halide.internal import forget_scripts
from ..program import Program
from .environments import package_folders
from .sources import Sources


class Script:
    def __init__(self, program: Program) -> None:
        self.program = program
        beside = os.path.dirname(os.path.realpath(program.path))
        first = str(program.folder) if program.module and program.folder else beside
        self._sources = Sources(first, program.path.stem, program.texts)

    @contextmanager
    def environment(self) -> Iterator[None]:
        """Meanwhile `__main__` is a new module. What scripts commonly change is undone after."""
        program = self.program
        names = "argv", "stdin", "stdout", "stderr", "excepthook"
        former = {name: getattr(sys, name) for name in names}
        main, path, limit = sys.modules["__main__"], sys.path[:], sys.getrecursionlimit()
        try:
            for folder in package_folders(program.environment) if program.environment else ():
                site.addsitedir(folder)
            self._sources.remember_unsaved()
            sys.argv = [program.typed_as or str(program.path), *program.arguments]
            sys.modules["__main__"] = ModuleType("__main__")
            yield
        finally:
            vars(sys).update(former)
            sys.modules["__main__"], sys.path[:] = main, path
            sys.setrecursionlimit(limit)

    def importing(self) -> AbstractContextManager[None]:
        """Narrower than `environment`, so that our own late imports meet no neighbours."""
        return self._sources.importable()

    def execute(self, main: ModuleType) -> None:
        file, process = str(self.program.path), os.getpid()
        vars(main).update(__file__=file, __cached__=None, __builtins__=builtins)
        if name := self.program.module:
            is_package = self.program.path.name == "__main__.py" and not name.endswith("__main__")
            spec = importlib.util.find_spec(name + ".__main__" * is_package)
            vars(main).update(__spec__=spec, __package__=spec and spec.parent)
        code = self._sources.compile(file)
        try:
            exec(code, vars(main))
            _end_if_forked(process, None)
        except SystemExit as end:
            _end_if_forked(process, end.code)
            if end.code not in (None, 0):
                raise


def module_path(name: str) -> Path:
    """The file that `python -m` would run from the working folder. Nothing is imported."""
    folders: list[str] | None = [os.getcwd(), *sys.path]
    for part in [*name.split("."), "__main__"]:
        spec = PathFinder.find_spec(part, folders) if part else None
        if spec is None:
            break
        if spec.submodule_search_locations is None:
            if spec.origin and part in (name.rpartition(".")[2], "__main__"):
                return Path(spec.origin)
            break
        folders = list(spec.submodule_search_locations)
    raise LanescopeError(
        f"there is no module called {name} to run",
        remedy="Start in the folder that holds its package. A package needs a __main__.py.",
    )


def _end_if_forked(process: int, status: object) -> None:
    """A child of the script that runs off its end must not go on to write a report."""
    if os.getpid() != process:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status if isinstance(status, int) else status is not None)


@contextmanager
def our_halide() -> Iterator[None]:
    def take_out() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] == "halide"]
        return {name: sys.modules.pop(name) for name in names}

    forget_scripts()
    former = take_out()
    sys.modules["halide"] = halide
    try:
        yield
    finally:
        take_out()
        sys.modules.update(former)
