"""Child processes. None outlives its parent, and none imports from the current folder."""

from __future__ import annotations

import contextlib
import ctypes
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Generic, NoReturn, TypeVar

from . import system
from .errors import LanescopeError
from .files import PathLike

T = TypeVar("T")
Stream = int | IO[bytes] | None

_PR_SET_PDEATHSIG = 1
_OUTPUT_KEPT = 1 << 16  # bytes, from the end
_children: weakref.WeakSet[Child] = weakref.WeakSet()


class Child(subprocess.Popen[bytes]):
    """A program in a session of its own. Leaving a `with` block kills it and all that it started.

    So does the end of this process. `pass_fds` keep their numbers in it.
    `env` adds to this process's environment. Ctrl+C reaches only the parent.
    """

    def __init__(
        self,
        command: Sequence[PathLike],
        *,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = None,
        stderr: Stream = None,
        pass_fds: Sequence[int] = (),
        env: Mapping[str, str] | None = None,
        cwd: PathLike | None = None,
    ) -> None:
        self._lifeline = lifeline = system.Lifeline(pass_fds)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(lifeline.close)
            super().__init__(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env={**os.environ, **(env or {}), **lifeline.variables},
                cwd=cwd,
                **lifeline.options,
            )
            on_failure.pop_all()
        # After Ctrl+C, Popen waits 0.25 s for a child to end of it, but ours never gets it.
        self._sigint_wait_secs = 0
        lifeline.tie(self.pid)
        _children.add(self)

    def interrupt(self) -> None:
        """As Ctrl+C would in a terminal of its own."""
        if self.returncode is None:
            self._lifeline.interrupt()

    def kill(self) -> None:
        """Ends it and every process that it started."""
        if self.returncode is None:
            self._lifeline.kill()

    def close(self) -> int:
        """Kills it if it still runs, and returns its exit status."""
        self.kill()
        self._lifeline.close()
        super().__exit__(None, None, None)
        return self.wait()

    def __exit__(self, *exception: object) -> None:
        self.close()


class PythonChild(Child):
    """A new interpreter that runs `function(*arguments)`. Both must pickle."""

    def __init__(
        self,
        function: Callable[..., object],
        *arguments: object,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = None,
        stderr: Stream = None,
        pass_fds: Sequence[int] = (),
        env: Mapping[str, str] | None = None,
        cwd: PathLike | None = None,
    ) -> None:
        with tempfile.TemporaryFile() as task:
            pickle.dump((function, arguments), task, protocol=5)
            task.seek(0)
            program = f"import {__name__} as p; p._run_task({task.fileno()})"
            super().__init__(
                [sys.executable, "-P", "-u", "-c", program],  # -P: not from the current folder
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[*pass_fds, task.fileno()],
                env={**_PYTHON_PATH, **(env or {})},
                cwd=cwd,
            )


class ChildFailed(LanescopeError):
    """A child crashed, ran out of time or met an internal error. `output` is what it printed."""

    status: int | None = None  # as `Popen.returncode`; None if it ran out of time
    output = ""


class Answer(Generic[T]):
    """Where a child leaves a function's result, with `write_answer`, and what it prints.

    They are files, which unlike pipes never make the child wait for its parent to read.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self.file, self.output = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        self.file.close()
        self.output.close()

    def take(self, status: int) -> T:
        """Once the child has ended with this status."""
        if status or not self.file.seek(0, os.SEEK_END):
            raise self.failure(describe_exit(status), status)
        self.file.seek(0)
        value, error = pickle.load(self.file)
        if error:
            raise error
        return value

    def failure(self, how: str, status: int | None) -> ChildFailed:
        self.output.seek(max(0, self.output.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
        output = self.output.read().decode(errors="replace").strip()
        last_line = output.rpartition("\n")[2].strip() if status is not None else ""
        failure = ChildFailed(f"{self._name} {how}" + (f": {last_line}" if last_line else ""))
        failure.status, failure.output = status, output
        return failure


class ChildCall(Generic[T]):
    """`call_in_child`, begun at once and awaited later. Use it in a `with` block."""

    def __init__(
        self,
        function: Callable[..., T],
        *arguments: object,
        name: str,
        pass_fds: Sequence[int] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        with contextlib.ExitStack() as cleanup:
            self._answer: Answer[T] = cleanup.enter_context(contextlib.closing(Answer(name)))
            self._child = PythonChild(
                write_answer,
                self._answer.file.fileno(),
                function,
                arguments,
                stdout=self._answer.output,
                stderr=self._answer.output,
                pass_fds=[*pass_fds, self._answer.file.fileno()],
                env=env,
            )
            cleanup.enter_context(self._child)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> ChildCall[T]:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def result(self, timeout: float | None = None) -> T:
        try:
            return self._answer.take(self._child.wait(timeout))
        except subprocess.TimeoutExpired:
            raise self._answer.failure(f"did not finish in {timeout:g} s", None) from None


def call_in_child(
    function: Callable[..., T],
    *arguments: object,
    name: str,
    timeout: float | None,
    env: Mapping[str, str] | None = None,
) -> T:
    """`function(*arguments)` in a new interpreter, where a crash does no harm.

    A `LanescopeError` there is raised here. Any other end raises `ChildFailed`, whose message
    starts with `name`, as in "the driver was ended by SIGSEGV".
    """
    with ChildCall(function, *arguments, name=name, env=env) as call:
        return call.result(timeout)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was ended by {names.get(-status, f'signal {-status}')}"


def program_failure(name: str, status: int) -> LanescopeError:
    """A command that ran the user's executable ends with the status that a shell would give it."""
    failure = LanescopeError(f"{name}: the program {describe_exit(status)}")
    failure.exit_status = status if status > 0 else 128 - status
    return failure


def die_with_parent(parent: int) -> None:
    """For the child of `os.fork`. `parent` is its parent's id: it may have gone already."""
    if system.IS_LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _run_task(descriptor: int) -> None:
    system.hold_lifeline()
    with open(descriptor, "rb") as task:
        function, arguments = pickle.load(task)
    function(*arguments)


def write_answer(
    descriptor: int, function: Callable[..., object], arguments: Sequence[object]
) -> NoReturn:
    """The child's end of an `Answer`."""
    system.spare_core_dumps()
    answer: tuple[object, LanescopeError | None]
    try:
        answer = function(*arguments), None
    except LanescopeError as error:
        # A subclass with a constructor of its own would not unpickle.
        is_plain = type(error).__init__ is LanescopeError.__init__
        kind = type(error) if is_plain else LanescopeError
        answer = None, kind(error.cause, error.span, error.remedy)
    except Exception:
        traceback.print_exc()
        os._exit(1)
    with open(descriptor, "wb") as file:
        pickle.dump(answer, file, protocol=5)
    os._exit(0)  # a driver or a thread may hang or crash on the way out


def _absolute_python_path() -> dict[str, str]:
    """Relative entries keep the meaning that they had when this process started."""
    if not (entries := os.environ.get("PYTHONPATH")):
        return {}
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, entries.split(os.pathsep)))}


def _drop_lifelines() -> None:
    """A fork's copy would keep the children alive after their parent."""
    for child in _children:
        child._lifeline.close()


_PYTHON_PATH = _absolute_python_path()
system.at_fork(after_in_child=_drop_lifelines)
