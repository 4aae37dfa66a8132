"""Colours one line of generated code at a time. A group's name is a colour of the theme."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

_NUMBER = (
    r"(?P<number>(?<![\w.%$])-?"
    r"(?:0x[\da-fA-F]+|\d[\da-fA-F]*h|\d+(?:,\d{3})*\.?\d*(?:e[-+]?\d+)?)[fuUL]*\b)"
)
_STRING = r'(?P<string>"[^"]*")'
_MNEMONIC = r"(?P<keyword>^\s*(?:[\da-f]+:?\s+)?(?:@!?%\w+\s+)?\.?[a-zA-Z][\w.]*(?=[\s;]|$))"
_X86_REGISTERS = r"[xyz]mm\d+ k[0-7] r\d+[dwb]? [re]?(?:[abcd]x|[sd]i|[sbi]p)l? [abcd]l"
_ARM_REGISTERS = r"[bhsdqwx]\d+ [wx]zr v\d+\.\d*[bhsd]"
_LONGEST_LINE = 2000


def _words(group: str, words: str) -> str:
    return rf"(?P<{group}>(?<![\w.%@])(?:{'|'.join(words.split())})(?![\w.]))"


_RULES = {
    "loop nest": (
        r"(?P<comment># .*)",
        _words(
            "keyword",
            r"produce store atomic for if else prefetch parallel vectorized unrolled gpu_\w+"
            r" consume let allocate free assert fork acquire",
        ),
        _words("builtin", r"u?int\d+ b?float\d+ bool"),
    ),
    "llvm": (
        r"(?P<comment>;.*|,? ![a-z].*)",
        r"(?P<string>^[\w.\"]+:|@[\w.\"]+)",
        r"(?P<keyword>(?<== )[a-z]+|^\s*[a-z]+(?= ))",
        _words("builtin", r"i\d+ ptr void half bfloat float double label"),
    ),
    "assembly": (
        r"(?P<comment>;.*|# .*)",
        r"(?P<string>^\S+:$|\.L\w+)",
        _MNEMONIC,
        _words("builtin", f"{_X86_REGISTERS} {_ARM_REGISTERS}"),
    ),
    "opencl": (
        r"(?P<comment>//.*|/\*.*?(?:\*/|$))",
        _STRING,
        _words(
            "keyword",
            r"(?:__)?(?:kernel|global|local|private|constant) const restrict volatile static inline"
            r" for while do if else return break continue barrier __attribute__ \#\w+",
        ),
        _words(
            "builtin", r"void bool size_t u?(?:char|short|int|long|half|float|double)\d* get_\w+"
        ),
    ),
    "ptx": (r"(?P<comment>//.*)", r"(?P<string>\$\w+)", _MNEMONIC, r"(?P<builtin>%[\w.]+)"),
    "npu": (r"(?P<comment>(?:;|#|//).*)", _MNEMONIC),
}
_RULES["arm"] = _RULES["assembly"]
_DIFF = r"(?P<good>^\+.*)|(?P<error>^-.*)|(?P<comment>^@@.*)"


@cache
def _pattern(language: str) -> re.Pattern[str]:
    if language == "diff":
        return re.compile(_DIFF)
    return re.compile("|".join((*_RULES.get(language, ()), _NUMBER)))


def tokens(language: str, line: str) -> Iterator[tuple[int, int, str]]:
    """The start, length and colour of each. `language` is a listing's key or "diff"."""
    for match in _pattern(language).finditer(line[:_LONGEST_LINE]):
        yield match.start(), match.end() - match.start(), match.lastgroup or "text"
