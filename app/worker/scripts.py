"""Running one script after another in the same process, as if each had a fresh one."""

from __future__ import annotations

import contextlib
import os
import site
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ..base.user_files import is_users_file
from .environments import package_folders
from .messages import Context

if TYPE_CHECKING:
    from ..profiler.options import Options
    from ..profiler.profile import Profile

_SCRIPTS_PER_WORKER = 100
_MEMORY_GROWTH = 1 << 30  # bytes over the first script's, after which the worker is replaced


@dataclass(frozen=True)
class Script:
    """A script and all that decides what it does."""

    path: Path
    texts: dict[str, str] = field(default_factory=dict)  # by path: used in place of the files
    arguments: tuple[str, ...] = ()
    generator_arguments: tuple[str, ...] = ()
    schedule: Path | None = None
    threads: int | None = None
    environment: str = ""  # a Python environment that holds the script's own imports
    folder: Path | None = None  # where it runs; None: beside the script

    def profile(self, options: Options, live: bool = False) -> Profile:
        from ..programs.python import profile_script

        return profile_script(
            self.path,
            options,
            args=self.arguments,
            unsaved=self.texts,
            schedule=self.schedule,
            generator_args=self.generator_arguments,
            live=live,
        )


@contextlib.contextmanager
def isolated(script: Script, context: Context) -> Iterator[None]:
    """Runs the block in the script's folder, and then undoes what scripts commonly change."""
    variables, search_path, modules = dict(os.environ), list(sys.path), set(sys.modules)
    streams, limit = (sys.stdin, sys.stdout, sys.stderr), sys.getrecursionlimit()
    threads, pipes = set(threading.enumerate()), _output_pipes()
    try:
        with contextlib.suppress(OSError):  # a script that was never saved may have no folder yet
            os.chdir(script.folder or script.path.parent)
        if script.threads:
            os.environ["HL_NUM_THREADS"] = str(script.threads)
        for folder in package_folders(script.environment) if script.environment else ():
            site.addsitedir(folder)
        yield
    finally:
        sys.stdin, sys.stdout, sys.stderr = streams
        sys.path[:] = search_path
        sys.setrecursionlimit(limit)
        os.environ.clear()
        os.environ.update(variables)
        os.chdir("/")
        left_native_code = _forget_users_modules(modules)
        left_threads = any(not each.daemon or _is_users(each) for each in _new_threads(threads))
        closed_streams = pipes != _output_pipes() or any(each.closed for each in streams[1:])
        context.spoiled |= left_native_code or left_threads or closed_streams or _is_worn(context)


def _output_pipes() -> list[int]:
    try:
        return [os.fstat(descriptor).st_ino for descriptor in (1, 2)]
    except OSError:
        return []


def _new_threads(before: set[threading.Thread]) -> list[threading.Thread]:
    return [each for each in threading.enumerate() if each not in before and each.ident]


def _is_users(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    while frame and not is_users_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame is not None


def _forget_users_modules(before: set[str]) -> bool:
    """So that the next script sees their edits. True where one was an extension, which stays."""
    native = False
    for name in sys.modules.keys() - before:
        module = sys.modules[name]
        if not isinstance(module, ModuleType) or name.startswith("lanescope."):
            continue
        place = vars(module).get("__file__") or next(iter(vars(module).get("__path__") or ()), "")
        if is_users_file(place):
            native |= place.endswith(".so")
            del sys.modules[name]
    return native


def _is_worn(context: Context) -> bool:
    count = context.kept["scripts run"] = context.kept.get("scripts run", 0) + 1
    resident = resident_bytes(os.getpid())
    first = context.kept.setdefault("first resident bytes", resident)
    return count >= _SCRIPTS_PER_WORKER or resident - first > _MEMORY_GROWTH


def resident_bytes(process_id: int) -> int:
    """0 where the system does not say."""
    try:
        pages = Path(f"/proc/{process_id}/statm").read_text().split()[1]
    except OSError:
        return 0
    return int(pages) * os.sysconf("SC_PAGE_SIZE")
