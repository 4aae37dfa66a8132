"""Lets a compiled pipeline learn, with one comparison, that nothing has been edited."""

from __future__ import annotations

latest = 0


class Editable:
    """Something that compiled code depends on."""

    revision = 0

    def touch(self) -> None:
        global latest
        latest += 1
        self.revision = latest
