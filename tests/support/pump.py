"""An event loop for tests of the models that have no Qt."""

import queue
import time


class Pump:
    def __init__(self):
        self._posted = queue.SimpleQueue()
        self.post = self._posted.put

    def until(self, condition, patience=120):
        deadline = time.monotonic() + patience
        while not condition():
            assert time.monotonic() < deadline, "the condition never held"
            try:
                self._posted.get(timeout=0.02)()
            except queue.Empty:
                continue
