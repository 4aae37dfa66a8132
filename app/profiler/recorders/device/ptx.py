"""Finds the kernels in a listing of PTX."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ....base.source import Site
from ....engine.ir.program import Text

ENTRY = re.compile(r"\s*(?:\.\w+\s+)*\.entry\s+([\w$]+)")


def ptx_listing(ptx: str, sites: Mapping[str, Site | None]) -> Text:
    """Every line of a kernel leads to that kernel's site."""
    text, site = Text(ptx.rstrip("\0").splitlines(), []), None
    for line in text.lines:
        if found := ENTRY.match(line):
            site = sites.get(found[1])
        text.sites.append(site)
        site = None if line == "}" else site
    return text
