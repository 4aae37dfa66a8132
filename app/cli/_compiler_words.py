"""Lets a command line name a C++ program's sources and flags as a compiler's would."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ..base.source import COMPILED_SUFFIXES, SOURCE_SUFFIXES

OPTION = "--cxx"
_LINKED_SUFFIXES = (".a", ".o", ".so")
_FLAG = re.compile(r"-[IDULl].*|-std=.+|-pthread")


def marked(words: Sequence[str]) -> list[str]:
    """Turns the flags, and the files that directly follow the first source, into `OPTION`s."""
    end = words.index("--") if "--" in words else len(words)
    sources = (n for n in range(end) if _suffix(words[n]) in (*SOURCE_SUFFIXES, ".c"))
    first = next((n for n in sources if n == 0 or words[n - 1] != "--out"), None)
    if first is None:
        return list(words)
    found, is_value, follows = [], False, False
    for index, word in enumerate(words[:end]):
        is_file = follows and _suffix(word) in (*COMPILED_SUFFIXES, *_LINKED_SUFFIXES)
        is_flag = bool(_FLAG.fullmatch(word)) and words[index - 1] != OPTION
        is_taken = index != first and (is_value or is_flag or is_file)
        found.append(f"{OPTION}={word}" if is_taken else word)
        is_value = is_flag and len(word) == 2
        follows = index == first or (follows and is_taken)
    return [*found, *words[end:]]


def _suffix(word: str) -> str:
    return "" if word.startswith("-") else os.path.splitext(word)[1].lower()
