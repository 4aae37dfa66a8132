"""Runs a command in a child process, so that a crash or a kill of its script gets a message."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
from collections.abc import Callable

from ..base.errors import LanescopeError
from ..base.processes import die_with_parent
from . import INTERRUPTED

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM")
_FROM_THE_TERMINAL = 0x80  # SI_KERNEL: the child got this one too
_FINISHED = "\nfinished\n"


def supervised(command: Callable[[], int]) -> int:
    """Call it before any thread starts. In the child it never returns, but ends as Python does."""
    if sys.platform != "linux":
        return command()
    passed_on = {signal.Signals[name] for name in _PASSED_ON}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, the child's status would be lost
    former_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*passed_on, signal.SIGCHLD})
    log, far_log = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    parent = os.getpid()
    if (child := os.fork()) == 0:
        os.close(log)
        signal.pthread_sigmask(signal.SIG_SETMASK, former_mask)
        die_with_parent(parent)
        faulthandler.enable(far_log)
        status = command()
        if status == INTERRUPTED:  # a signal to the whole group comes twice
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        with contextlib.suppress(OSError):
            os.write(far_log, _FINISHED.encode())
        sys.exit(status)
    status, received = _wait_for(child, passed_on)
    if -status in received:  # someone asked for this end, and should see that it came
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
    crash_log = ""
    with contextlib.suppress(BlockingIOError):
        crash_log = os.read(log, 1 << 16).decode(errors="replace")
    if status == INTERRUPTED or (status >= 0 and _FINISHED in crash_log):
        return status
    raise _explained(status, crash_log)


def _wait_for(child: int, passed_on: set[signal.Signals]) -> tuple[int, set[int]]:
    """Its status, and the signals that came meanwhile."""
    received: set[int] = set()
    while True:
        came = signal.sigwaitinfo({*passed_on, signal.SIGCHLD})
        if came.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status), received
        else:
            received.add(came.si_signo)
            if (came.si_signo, came.si_code) != (signal.SIGINT, _FROM_THE_TERMINAL):
                os.kill(child, came.si_signo)


def _explained(status: int, crash_log: str) -> LanescopeError:
    from ..worker.crashes import explain_ending

    error = explain_ending(status, crash_log)
    if error.span is None:
        return LanescopeError(f"lanescope: {error.cause}", remedy=error.remedy)
    file = error.span.file.removeprefix(os.path.join(os.getcwd(), ""))
    return LanescopeError(error.cause, error.span._replace(file=file), error.remedy)
