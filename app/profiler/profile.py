"""The result of profiling: what `lanescope.profile` and `lanescope.load` give."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.errors import LanescopeError
from ..engine.runtime.messages import muted
from . import formats
from .recording import Recording

if TYPE_CHECKING:
    from .calls import Call
    from .recorders import Recorder


class Profile:
    """`recordings` and `save` are public. The rest serves the IDE, and may change."""

    def __init__(self, recordings: Iterable[Recording] = ()) -> None:
        self.recordings = list(recordings)
        # For each recording, what made it; None unless the profile is still live.
        self.calls: list[Call | None] = [None] * len(self.recordings)
        self._recorders: list[Callable[[], Recorder] | None] = [None] * len(self.recordings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.lanes` file, whole or not at all."""
        formats.save(self.recordings, Path(path))

    def add(
        self,
        recording: Recording,
        call: Call | None = None,
        recorder: Callable[[], Recorder] | None = None,
    ) -> None:
        self.recordings.append(recording)
        self.calls.append(call)
        self._recorders.append(recorder)

    def request(self, index: int, what: str, **arguments: Any) -> Any:
        """Asks a live recording for more: "func_image" with a `name`, or what its target offers."""
        if what == "images":
            return self.recordings[index].images
        recorder = self._recorders[index]
        if recorder is None:
            raise LanescopeError("this recording is not live", remedy="Run the script again.")
        with muted():
            return recorder().request(what, **arguments)

    def __repr__(self) -> str:
        return f"<Profile of {', '.join(r.name for r in self.recordings) or 'nothing'}>"
