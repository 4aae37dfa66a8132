"""Runs functions where real Halide is loaded: in forks of a child process that stays warm.

Halide aborts on some mistakes, numbers repeated names through the life of a process, and reads its
settings once. So each job gets a new fork, and the warm process itself never uses Halide.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import re
import selectors
import signal
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Generic, NoReturn, Self, TypeVar

from ..base import system
from ..base.errors import HalideError
from ..base.processes import Answer, PythonChild, write_answer
from ..engine.ir.compiling import hold_across_forks
from .installation import install_dir, require_halide

T = TypeVar("T")
_lock = threading.Lock()
_server: _Server | None = None
hold_across_forks(_lock)


class HalideJob(Generic[T]):
    """`function(hl, *arguments)`, begun at once. Leaving its `with` block ends it.

    The function, its arguments and its result must pickle. It has this process's environment and
    folder, and what it prints goes to `printed`.
    """

    def __init__(self, function: Callable[..., T], *arguments: object) -> None:
        require_halide()
        self._line, far = socket.socketpair()
        self._answer: Answer[T] = Answer("Halide")
        with far, tempfile.TemporaryFile() as task:
            pickle.dump((dict(os.environ), os.getcwd(), function, arguments), task, 5)
            task.seek(0)
            _submit([each.fileno() for each in (far, task, self._answer.file, self._answer.output)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._line.close()
        self._answer.close()

    def wait(self, seconds: float) -> bool:
        """Whether it has ended by then."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._line, selectors.EVENT_READ)
            return bool(selector.select(seconds))

    def result(self) -> T:
        """An error of Halide's is raised as a HalideError, and a crash as ChildFailed."""
        return self._answer.take(int(self._line.recv(16) or -signal.SIGKILL))

    def printed(self) -> str:
        descriptor = self._answer.output.fileno()  # whose position the job shares
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")


def in_halide(function: Callable[..., T], *arguments: object) -> T:
    with HalideJob(function, *arguments) as job:
        return job.result()


def warm_up() -> int:
    """Starts the warm process, which later forks of this one share. Its group holds every job."""
    require_halide()
    return _submit([])


class _Server:
    def __init__(self) -> None:
        self.requests, far = socket.socketpair(type=socket.SOCK_DGRAM)
        with far:
            folder = str(install_dir().parent)
            self.child = PythonChild(_serve, far.fileno(), folder, pass_fds=[far.fileno()])


def _submit(descriptors: list[int]) -> int:
    global _server
    with _lock:
        _server = _server or _Server()
        try:
            socket.send_fds(_server.requests, [b"."], descriptors)
        except ConnectionError:  # it was killed, or belonged to a parent that has ended
            _server = _Server()
            socket.send_fds(_server.requests, [b"."], descriptors)
        return _server.child.pid


def _serve(descriptor: int, folder: str) -> None:
    system.spare_core_dumps()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the forks
    sys.path.append(folder)
    hl: ModuleType | ImportError
    try:
        hl = importlib.import_module("halide")
    except ImportError as error:
        hl = error
    importlib.import_module(f"{__package__}.recipes")  # once, and not in each fork
    requests = socket.socket(fileno=descriptor)
    while True:
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if descriptors and os.fork() == 0:
            requests.close()
            _supervise(hl, *descriptors)
        for each in descriptors:
            os.close(each)


def _supervise(
    hl: ModuleType | ImportError, line: int, task: int, answer: int, output: int
) -> NoReturn:
    """Reports how the job ended. SIGIO ends the job as soon as its asker closes the line."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if job := os.fork():
        with contextlib.suppress(ConnectionError):
            os.write(line, b"%d" % os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]))
        os._exit(0)
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        system.die_at_close(line)
        write_answer(answer, _perform, (hl, task))
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _perform(hl: ModuleType | ImportError, descriptor: int) -> object:
    if isinstance(hl, ImportError):
        raise HalideError(f"Halide is installed, but does not load: {hl}")
    with open(descriptor, "rb") as task:
        environment, folder, function, arguments = pickle.load(task)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    try:
        return function(hl, *arguments)
    except hl.HalideError as error:
        raise HalideError(plain_message(str(error))) from None


def plain_message(message: str) -> str:
    """One of Halide's messages, without its heading."""
    return re.sub(r"^\s*(User e|E)rror( triggered at \S+)?:?\s*", "", message).strip()
