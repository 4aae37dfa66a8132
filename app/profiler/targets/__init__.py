"""The targets, with a folder each. `target_table.py` lists them."""

from __future__ import annotations

import importlib

from ..options import Options
from ..target_table import split_target, traits_of
from .base import Target


def open_target(options: Options) -> Target:
    """Its folder is imported only now, so that no run waits for another target's libraries."""
    module = importlib.import_module(f"{__name__}.{traits_of(options.target).module}")
    return module.TARGET(split_target(options.target)[1], options)
