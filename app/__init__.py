"""Lanescope shows why an image or array pipeline is slow.

with lanescope.profile() as profile:
    blur.realize(output)
profile.save("blur.lanes")
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from .base import files as _files  # noqa: F401 (it notes the working folder)
from .base.errors import LanescopeError
from .base.version import __version__
from .engine import interception as _interception
from .profiler.target_table import DEFAULT_TARGET

__all__ = ["LanescopeError", "__version__", "load", "profile"]

if TYPE_CHECKING:
    from .profiler.profile import Profile


@contextmanager
def profile(
    target: str = DEFAULT_TARGET,
    *,
    runs: int | None = None,
    pipeline: str | None = None,
    images: bool = False,
    settings: Mapping[str, str] | None = None,
) -> Iterator[Profile]:
    """Records each pipeline that is realised in the block. The recordings are there after it.

    `runs` tops the block's own calls up to that many; without it they repeat until steady.
    `pipeline` names the only one to record. `images` keeps inputs and outputs for viewing.
    `settings` are the target's own.
    """
    # Here and below, the profiler is imported late: a program that only runs need not wait for it.
    from .profiler.options import Options
    from .profiler.profile import Profile
    from .profiler.session import Session
    from .programs.python.listening import listening

    as_text = {name: str(value) for name, value in (settings or {}).items()}
    session, result = Session(Options(target, runs, pipeline, images, as_text)), Profile()
    with ExitStack() as stack:
        if session.target.traits.compiler == "halide":
            from .programs.python.real_halide import watching_once_imported

            stack.enter_context(watching_once_imported())
        stack.enter_context(listening(session))
        session.phases.begin("the profiled block")
        yield result
        session.phases.end()
    session.finish(result)
    if isinstance(outer := _interception.active, Session):
        outer.adopt(result.recordings)


def load(path: str | os.PathLike[str]) -> Profile:
    """Opens a saved profile, or a trace from another tool. Nothing in the file runs."""
    from .profiler import formats
    from .profiler.profile import Profile

    return Profile(formats.load(Path(path)))


def _session_for_profile_feature() -> _interception.Interceptor:
    from .profiler.profile_feature import process_session

    return process_session()


_interception.for_profile_feature = _session_for_profile_feature
