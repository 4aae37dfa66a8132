"""Captures the calls of a script that runs on the installed Halide, rather than on our language."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from ....base.errors import LanescopeError
from ....base.import_watch import on_import
from ....halide.expressions.locations import treat_as_library
from ....libhalide.installation import INSTALL, require_halide
from ....schedule.files import ScheduleFile
from .calls import Watcher
from .generators import HalideGenerators
from .mirror import Mirror
from .patching import Patches
from .schedules import Replacer

_watched: list[HalideGenerators] = []


@contextlib.contextmanager
def watching(
    schedule: Path | None = None, pipeline: str | None = None
) -> Iterator[HalideGenerators]:
    """Meanwhile the active profile gets Halide's calls. `schedule` replaces the script's own
    schedule of each pipeline, or of the one called `pipeline`.
    """
    if _watched:  # a profile inside another
        yield _watched[0]
        return
    hl = _load_halide()
    treat_as_library(os.path.dirname(__file__), hl.install_dir())
    with Patches() as patches:
        mirror, replacer = Mirror(hl), None
        mirror.install(patches)
        if schedule is not None:
            replacer = Replacer(hl, mirror, ScheduleFile(schedule), pipeline)
            replacer.install(patches)
        watcher = Watcher(hl, mirror, replacer)
        watcher.install(patches)
        _watched.append(HalideGenerators(hl, mirror, watcher, patches))
        patches.callback(_watched.clear)
        yield _watched[0]


@contextlib.contextmanager
def watching_once_imported() -> Iterator[None]:
    """For a program that may use Halide, or our language, or both."""
    with contextlib.ExitStack() as stack:

        def watch() -> None:
            if getattr(sys.modules["halide"], "__name__", "") == "halide":
                stack.enter_context(watching())

        stack.enter_context(on_import("halide", watch))
        yield


def _load_halide() -> ModuleType:
    require_halide()
    try:
        module = importlib.import_module("halide")
    except ImportError as error:
        remedy = f"Install it again with: {INSTALL}"
        raise LanescopeError(f"Halide does not load: {error}", remedy=remedy) from None
    if module.__name__ != "halide":
        raise LanescopeError(
            f"this target needs Halide itself, but `halide` stands for {module.__name__}",
            remedy='Leave sys.modules["halide"] alone when you use this target.',
        )
    return module
