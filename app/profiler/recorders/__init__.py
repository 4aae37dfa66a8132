"""What turns an executable's runs into a Recording. Those here serve several targets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from ...base.errors import LanescopeError
from ..calls import Call
from ..recording import Recording


class Recorder(ABC):
    """Gathers one recording: one pipeline at one set of shapes."""

    @abstractmethod
    def take(self, call: Call) -> None:
        """Runs one of the script's own calls, the first included, with its results and prints."""

    @abstractmethod
    def finish(self) -> Recording:
        """Called once, after the script: makes any further runs, on a `Replay`."""

    def request(self, what: str, **arguments: Any) -> Any:
        """Gives more after `finish`, such as another window of a simulation. It must pickle."""
        raise LanescopeError(f"this target cannot give {what!r}")
