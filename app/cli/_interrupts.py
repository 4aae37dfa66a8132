"""Makes Ctrl+C work while generated code runs, when Python cannot handle a signal."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator

from . import INTERRUPTED

_PATIENCE = 1.0  # seconds for the script to notice the signal itself


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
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
                    sys.stdout.flush()
                    os._exit(INTERRUPTED)
                noticed.clear()

    threading.Thread(target=watch, name="interrupts", daemon=True).start()
    handler = signal.signal(signal.SIGINT, on_interrupt)
    former = signal.set_wakeup_fd(sender.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(former)
        signal.signal(signal.SIGINT, handler)
        sender.close()
