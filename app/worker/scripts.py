"""For the requests that still run a script themselves."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from ..base.user_files import file_of, is_users_file
from ..programs import Program
from .messages import Context
from .wear import watching_for_wear


@contextlib.contextmanager
def isolated(program: Program, context: Context) -> Iterator[None]:
    from ..programs.capture import process_state
    from ..programs.python.script import Script

    modules = set(sys.modules)
    with (
        watching_for_wear(context),
        process_state(program),
        Script(program).environment(),
    ):
        try:
            yield
        finally:
            for name in sys.modules.keys() - modules:
                if is_users_file(file := file_of(sys.modules[name])) and not file.endswith(".so"):
                    del sys.modules[name]
