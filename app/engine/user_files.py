"""Tells the user's own Python files from ours, Python's and those of installed packages."""

from __future__ import annotations

import os

_OUR_FOLDER = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_STANDARD_FOLDER = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})


def is_users_file(path: str) -> bool:
    if not path or path.startswith("<"):
        return False
    real = os.path.realpath(path)
    if real.startswith((_OUR_FOLDER, _STANDARD_FOLDER)):
        return False
    return _PACKAGE_FOLDERS.isdisjoint(real.split(os.sep))
