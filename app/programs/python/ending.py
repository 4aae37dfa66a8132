"""Does for a script what Python does at exit, in a process that has to go on."""

from __future__ import annotations

import atexit
import contextlib
import gc
import glob
import io
import logging
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, TypeVar

from ...base import system
from ...base.user_files import file_of, is_users_file, runs_users_code
from . import children

T = TypeVar("T")


class Ending:
    """Enter it just before the script starts, and call `end` after."""

    _is_frozen = False  # by the process itself, for good

    def __init__(self) -> None:
        self._handlers: list[partial[object]] = []
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Ending:
        self._threads, self._modules = set(threading.enumerate()), set(sys.modules)
        self._children, self._log_handlers = _child_processes(), _log_handlers()
        self._log_level = logging.root.level
        # So that the collector looks only at the script's objects. Counting takes milliseconds.
        Ending._is_frozen = Ending._is_frozen or gc.get_freeze_count() > 0
        if not Ending._is_frozen:
            gc.freeze()
            self._stack.callback(gc.unfreeze)
        self._stack.enter_context(self._taking_handlers())
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def await_threads(self) -> None:
        """Executors come last: they end only when shut down, and a thread may still use them."""
        while threads := [t for t in self._new_threads() if not t.daemon]:
            if own := [thread for thread in threads if not _serves_executor(thread)]:
                own[0].join()
                continue
            for executor in _instances(Executor):
                executor.shutdown()
            return

    def run_handlers(self) -> None:
        """Those of `atexit`."""
        while self._handlers:
            try:
                self._handlers.pop()()
            except (Exception, SystemExit) as error:
                trace = error.__traceback__
                print("Exception ignored in atexit callback:", file=sys.stderr)
                traceback.print_exception(type(error), error, trace and trace.tb_next)

    def end(self) -> None:
        """The caller must hold nothing of the script's. `__main__` is left empty."""
        self.run_handlers()
        for child in _child_processes() - self._children:
            if child.daemon:
                child.terminate()
            child.join()
        self._close_logs()
        self._free_globals()
        if os.name == "posix":
            system.c_library().fflush(None)

    @contextlib.contextmanager
    def _taking_handlers(self) -> Iterator[None]:
        register, unregister = atexit.register, atexit.unregister

        def take(function: Callable[..., object], /, *args: object, **named: object) -> object:
            if not callable(function) or not is_for_the_script(sys._getframe(1)):
                return register(function, *args, **named)
            self._handlers.append(partial(function, *args, **named))
            return function

        def drop(function: Callable[..., object], /) -> None:
            self._handlers[:] = [each for each in self._handlers if each.func != function]
            unregister(function)

        vars(atexit).update(register=take, unregister=drop)
        try:
            yield
        finally:
            vars(atexit).update(register=register, unregister=unregister)

    def _new_threads(self) -> list[threading.Thread]:
        return [each for each in threading.enumerate() if each not in self._threads]

    def _close_logs(self) -> None:
        for logger, handler in _log_handlers() - self._log_handlers:
            if logger is logging.root or isinstance(handler, logging.FileHandler):
                logger.removeHandler(handler)
            with contextlib.suppress(OSError, ValueError):
                handler.flush()
                handler.close()
        logging.root.setLevel(self._log_level)

    def _free_globals(self) -> None:
        """Files are held until the rest has gone, so that each closes before the one it wraps."""
        files = _instances(io.IOBase)
        _flush(files)
        watched = [weakref.ref(_Globals(each)) for each in self._take_users_modules()]
        gc.collect()
        if not any(runs_users_code(thread) for thread in self._new_threads()):
            for each in watched:
                if (survivor := each()) is not None:
                    survivor.namespace.clear()
        _flush(files)
        files.clear()

    def _take_users_modules(self) -> Iterator[dict[str, Any]]:
        """So that the next script sees their edits."""
        yield vars(sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        for name in sys.modules.keys() - self._modules:
            file = file_of(sys.modules[name])
            is_python = not file.endswith(tuple(EXTENSION_SUFFIXES))
            if is_python and is_users_file(file) and not _is_installed(name, file):
                yield vars(sys.modules.pop(name))


def _is_installed(module: str, file: str) -> bool:
    """As by `pip install --target`, in a folder of any name."""
    package = module.partition(".")[0]
    folders = (each.parent for each in (Path(file), *Path(file).parents) if each.stem == package)
    return any(any(each.glob(f"{glob.escape(package)}-*.dist-info")) for each in folders)


class _Globals:
    """Lives exactly as long as a module's globals, to which there can be no weak reference."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace, namespace["__lanescope_end__"] = namespace, self


def is_for_the_script(frame: FrameType | None) -> bool:
    """False for what a library does once, for itself, as it is imported, and for what we do."""
    while frame and not is_users_file(frame.f_code.co_filename):
        module = frame.f_globals.get("__name__", "")
        package = "" if module == children.__name__ else module.partition(".")[0]  # it passes on
        if frame.f_code.co_name == "<module>" or package in ("weakref", "lanescope"):
            return False
        frame = frame.f_back
    return frame is not None


def _instances(kind: type[T]) -> list[T]:
    objects = gc.get_objects()
    kinds = {each for each in set(map(type, objects)) if issubclass(each, kind)}
    return [each for each in objects if type(each) in kinds]


def _flush(files: list[io.IOBase]) -> None:
    for file in files:
        with contextlib.suppress(Exception):  # it may be closed, or any class of the user's
            file.flush()


def _serves_executor(thread: threading.Thread) -> bool:
    served = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", ())
    return type(thread).__module__ == "concurrent.futures.process" or thread in served


def _child_processes() -> set[Any]:
    processes = sys.modules.get("multiprocessing.process")
    return set(processes.active_children()) if processes else set()


def _log_handlers() -> set[tuple[logging.Logger, logging.Handler]]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        (logger, handler)
        for logger in loggers
        if isinstance(logger, logging.Logger)
        for handler in logger.handlers
    }
