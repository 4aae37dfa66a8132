"""Catches what a pipeline prints: its own messages, and the report of Halide's profiler."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Iterator

_STDOUT = 1


@contextlib.contextmanager
def captured() -> Iterator[io.StringIO]:
    """`realize` prints through Python, but a Callable writes straight to the descriptor.

    The text is complete once the block has ended.
    """
    sys.stdout.flush()
    with tempfile.TemporaryFile() as file, contextlib.redirect_stdout(io.StringIO()) as text:
        former = os.dup(_STDOUT)
        os.dup2(file.fileno(), _STDOUT)
        try:
            yield text
        finally:
            os.dup2(former, _STDOUT)
            os.close(former)
        file.seek(0)
        text.write(file.read().decode(errors="replace"))
