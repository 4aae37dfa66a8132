"""Identifiers that keep the script's names where OpenCL C allows them."""

from __future__ import annotations

import re
from collections.abc import Hashable

_RESERVED = re.compile(
    r"(u?(char|short|int|long)|bool|half|float|double|quad)(\d+(x\d+)?)?"
    r"|auto|break|case|const|continue|default|do|else|enum|extern|for|goto|if|inline|register"
    r"|restrict|return|signed|sizeof|static|struct|switch|typedef|typeof|union|unsigned|void"
    r"|volatile|while|asm|true|false|global|local|constant|private|generic|kernel|uniform|pipe"
    r"|read_only|write_only|read_write|complex|imaginary|vec_step|linux|unix|main|barrier"
    r"|min|max|clamp|abs|abs_diff|fmin|fmax|fabs|r?sqrt|exp|log|pow|floor|ceil|rint|trunc|atan2"
    r"|a?(sin|cos|tan)h?|isnan|isinf|isfinite|popcount|clz|mul_hi|t\d+"
    r"|\w+_t|(ls|cl|as|get|atom|atomic|convert|native)_\w*|v(load|store)\w*"
    r"|[A-Z][A-Z0-9_]{2,}"
)


class CNames:
    """One name for each thing, and one thing for each name."""

    def __init__(self) -> None:
        self._given: dict[Hashable, str] = {}
        self._uses: dict[str, int] = {}

    def of(self, thing: Hashable, wanted: str) -> str:
        if thing not in self._given:
            self._given[thing] = self.fresh(wanted)
        return self._given[thing]

    def alias(self, thing: Hashable, name: str) -> None:
        self._given[thing] = name

    def fresh(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")
        if not stem or stem[0].isdigit() or _RESERVED.fullmatch(stem):
            stem = f"my_{stem}".rstrip("_") + "_" * stem.endswith("_t")
        name = stem
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 1
        return name
