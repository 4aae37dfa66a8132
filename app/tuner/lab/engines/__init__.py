"""How each target compiles and times a candidate. A target is one file here."""

from __future__ import annotations

import importlib

from .base import Engine


def engine_for(target_name: str) -> type[Engine]:
    return importlib.import_module(f"{__name__}.{target_name}").ENGINE
