"""The worker process: performs one request after another until its parent goes."""

from __future__ import annotations

import faulthandler
import os
import signal
import socket
import threading
import traceback
from typing import BinaryIO

from ..base import system
from ..base.errors import LanescopeError
from . import messages
from .captures import Captures
from .messages import CanStop, Context, Partial, Progress, Reply, Request


def serve(channel: system.Channel, handover: BinaryIO) -> None:
    sending = threading.Lock()
    own_id, is_stoppable = os.getpid(), False

    def send(parts: list[memoryview]) -> None:
        with sending:
            messages.send(channel, parts)

    def can_stop(keeps_calls: bool) -> None:
        nonlocal is_stoppable
        if keeps_calls != is_stoppable:
            is_stoppable = keeps_calls
            send(messages.encode(CanStop(keeps_calls)))

    def interrupt(*_: object) -> None:
        if is_stoppable:  # or else the program ended while the signal was on its way
            raise KeyboardInterrupt

    context = Context(
        progress=lambda activity, done: send(messages.encode(Progress(activity, done))),
        publish=lambda value: send(messages.encode(Partial(value))),
        can_stop=can_stop,
        captures=Captures(handover),
    )
    waker = _start_waker()
    while True:
        signal.signal(signal.SIGINT, interrupt)  # the last script may have set its own
        signal.set_wakeup_fd(waker.fileno())
        reply = _answer(messages.receive(channel), context)
        if os.getpid() != own_id:  # a script forked, and its child ran to the end too
            os._exit(0)
        if context.needs_restart:
            context.captures.hand_over()
        send(reply)
        del reply


def _start_waker() -> socket.socket:
    """Python misses a signal that reaches a library's thread, until the GIL changes hands."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def wake() -> None:
        while receiver.recv(64):
            pass

    threading.Thread(target=wake, name="signals", daemon=True).start()
    return sender


def _answer(request: Request[object], context: Context) -> list[memoryview]:
    try:
        return messages.encode(Reply(request.perform(context), None, context.needs_restart))
    except LanescopeError as error:
        # A subclass might not unpickle, or might pull the compiler into the window.
        plain = LanescopeError(error.cause, error.span, error.remedy)
        return messages.encode(Reply(None, plain, context.needs_restart))
    except MemoryError:
        return messages.encode(Reply(None, LanescopeError("there is not enough memory"), True))
    except Exception as error:
        if os.environ.get("LANESCOPE_DEBUG"):
            traceback.print_exc()
        fault = LanescopeError(
            f"internal error: {type(error).__name__}: {error}",
            remedy="This is a fault in Lanescope. Start it with LANESCOPE_DEBUG=1 to see where.",
        )
        return messages.encode(Reply(None, fault, True))
    except BaseException as error:
        ended = LanescopeError(f"the script was ended by {type(error).__name__}")
        return messages.encode(Reply(None, ended, True))


def main(channel: list[int], crash_log: int, handover: int) -> None:
    for descriptor in (crash_log, handover):
        os.set_inheritable(descriptor, False)
    faulthandler.enable(crash_log)
    try:
        serve(system.Channel(channel), os.fdopen(handover, "r+b"))
    except (EOFError, ConnectionError):
        os._exit(0)
