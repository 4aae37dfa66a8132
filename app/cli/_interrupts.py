"""Makes Ctrl+C work while generated code runs, when Python cannot handle a signal."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator

from . import INTERRUPTED

_PATIENCE = 1.0  # seconds for the script to notice the signal itself


@contextlib.contextmanager
def interruptible() -> Iterator[Callable[[bool], None]]:
    """Yields `Options.can_stop`. While true, the first Ctrl+C waits for the running call."""
    keeps_calls = threading.Event()

    def can_stop(is_worth_it: bool) -> None:
        keeps_calls.set() if is_worth_it else keeps_calls.clear()

    if threading.current_thread() is not threading.main_thread():
        yield can_stop
        return
    noticed = threading.Event()
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def on_interrupt(*_: object) -> None:
        noticed.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with receiver:
            while signals := receiver.recv(64):
                is_ours = signal.getsignal(signal.SIGINT) is on_interrupt
                if signal.SIGINT in signals and is_ours and not noticed.wait(_PATIENCE):
                    if not keeps_calls.is_set():
                        sys.stdout.flush()
                        os._exit(INTERRUPTED)
                    keeps_calls.clear()
                    print("Stopping after this call. Ctrl+C again leaves at once.", file=sys.stderr)
                noticed.clear()

    threading.Thread(target=watch, name="interrupts", daemon=True).start()
    handler = signal.signal(signal.SIGINT, on_interrupt)
    former = signal.set_wakeup_fd(sender.fileno())
    try:
        yield can_stop
    finally:
        signal.set_wakeup_fd(former)
        signal.signal(signal.SIGINT, handler)
        sender.close()
