"""Puts a function of ours around those of Halide's extension module, and takes it away again."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Generic, TypeAlias, TypeVar

from ....base import phases
from ....base.phases import Phase
from ....libhalide.recipes import HalideObject

T = TypeVar("T")
Hook: TypeAlias = Callable[..., HalideObject]  # takes the original, and then its arguments


class Patches(contextlib.ExitStack):
    """A hook sees the script's calls only: not Halide's own, nor those that a hook makes."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.local()
        self._is_closed = False  # a script can keep a patched function past the profile
        self.callback(setattr, self, "_is_closed", True)

    def replace(self, owner: object, name: str, value: object) -> None:
        self.callback(setattr, owner, name, vars(owner)[name])
        setattr(owner, name, value)

    def around(
        self, owner: object, name: str, hook: Hook, phase: Phase | None = phases.DEFINING
    ) -> None:
        """The hook's time counts as ours, and the original's as `phase`. None: the hook says."""
        held = vars(owner)[name]
        original: Hook = getattr(held, "fget", None) or getattr(owner, name)

        def marked(*args: object, **named: object) -> object:
            with phases.during(phase or phases.PROFILING):
                return original(*args, **named)

        def patched(*args: object, **named: object) -> object:
            if self._is_closed or getattr(self._thread, "is_inside", False):
                return original(*args, **named)
            self._thread.is_inside = True
            try:
                with phases.during(phases.PROFILING):
                    return hook(marked if phase else original, *args, **named)
            finally:
                self._thread.is_inside = False

        patched.__name__, patched.__doc__ = name, original.__doc__
        if isinstance(held, property):
            self.replace(owner, name, property(patched, held.fset))
        else:
            self.replace(
                owner, name, staticmethod(patched) if isinstance(held, staticmethod) else patched
            )

    def before(self, owner: object, name: str, hook: Hook) -> None:
        """For a hook that decides whether a method is called at all, and so comes first."""
        method = getattr(owner, name)
        self.replace(owner, name, lambda *args, **named: hook(method, *args, **named))

    @contextlib.contextmanager
    def listening(self, is_on: bool) -> Iterator[None]:
        """On: for a hook that runs the user's code. Off: for our own calls outside a hook."""
        was_inside = getattr(self._thread, "is_inside", False)
        self._thread.is_inside = not is_on
        try:
            yield
        finally:
            self._thread.is_inside = was_inside


class Attached(Generic[T]):
    """A value for each of Halide's objects while it lives. They take no attributes, and their
    `==` builds an Expr, so a WeakKeyDictionary cannot hold them.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[object], T]] = {}

    def get(self, owner: object) -> T | None:
        entry = self._entries.get(id(owner))
        return entry[1] if entry else None

    def set(self, owner: object, value: T) -> None:
        key, entries = id(owner), self._entries
        entries[key] = weakref.ref(owner, lambda _: entries.pop(key, None)), value

    def discard(self, owner: object) -> None:
        self._entries.pop(id(owner), None)
