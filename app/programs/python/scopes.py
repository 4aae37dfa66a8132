"""Notes which variables name which Funcs, each time that a script defines or schedules one.

Lines can then be added to the script in its own names, with no second run to learn them.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from types import FrameType, ModuleType

from ... import halide as hl
from ...base.scopes import Edit, FrameNote, Meaning
from ...base.user_files import file_of, is_users_file
from ...halide.expressions import edits
from ...halide.funcs.function import Function, watchers

_MOST_EDITS = 20_000  # a script that builds its pipeline for each frame never stops making them
_MOST_ITEMS, _MOST_STEPS = 64, 3  # looked at in a list or an object, and from a variable inwards
_MODULES = ("halide", hl.__name__)

_is_users = lru_cache(maxsize=1024)(is_users_file)


class ScopeNotes:
    """`twin_of` gives our object for one of Halide's own, or None."""

    def __init__(self, notes: list[Edit]) -> None:
        self.twin_of: Callable[[object], object] = lambda _: None
        self._notes = notes
        self._functions: weakref.WeakValueDictionary[str, Function] = weakref.WeakValueDictionary()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        watchers.append(self._note)
        try:
            yield
        finally:
            watchers.remove(self._note)

    def _note(self, function: Function, is_compiled: bool) -> None:
        # A private copy of a captured pipeline has the names of the script's own Funcs.
        is_copy = self._functions.setdefault(function.name, function) is not function
        if is_copy or len(self._notes) >= _MOST_EDITS:
            return
        last = self._notes[-1].stack if self._notes else ()
        stack = [self._scope(frame) for frame in _users_frames()]
        for depth, (old, new) in enumerate(zip(last, stack, strict=False)):
            if old.names == new.names:
                stack[depth] = new._replace(names=old.names)  # to share the memory
        origin = function.created_at
        self._notes.append(Edit(edits.latest, function.name, origin, is_compiled, tuple(stack)))

    def _scope(self, frame: FrameType) -> FrameNote:
        names: dict[str, Meaning] = {}
        pending = [*{**frame.f_globals, **frame.f_locals}.items()]
        pending = [(name, value) for name, value in pending if str(name).isidentifier()]
        for _ in range(_MOST_STEPS):
            values, pending = pending, []
            for text, value in values:
                if type(value).__module__.partition(".")[0] == "halide":
                    value = value if (twin := self.twin_of(value)) is None else twin
                if meaning := _meaning(value):
                    names[text] = meaning
                else:
                    pending += _parts(text, value)
        is_module = frame.f_code.co_name == "<module>"
        return FrameNote(frame.f_code.co_filename, frame.f_lineno, frame.f_lasti, names, is_module)


def _users_frames() -> list[FrameType]:
    """The outermost first."""
    found: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame:
        name = frame.f_code.co_name  # a comprehension or a lambda has no room for a statement
        if _is_users(frame.f_code.co_filename) and (name == "<module>" or name[0] != "<"):
            found.append(frame)
        frame = frame.f_back
    return found[::-1]


def _meaning(value: object) -> Meaning | None:
    """It asks only for types, as the script's own objects must not notice."""
    kind = type(value)
    if kind is ModuleType:
        return Meaning("module", "") if vars(value).get("__name__") in _MODULES else None
    if not kind.__module__.startswith(hl.__name__):
        return None
    with contextlib.suppress(AttributeError):  # a generator's declaration stands for nothing yet
        if isinstance(value, hl.Func):
            return Meaning("func", value._function.name)
        if isinstance(value, hl.Var | hl.RVar):
            return Meaning("rvar" if isinstance(value, hl.RVar) else "var", value.name())
        if isinstance(value, hl.Param | hl.ImageParam) and getattr(value, "_held", True):
            return Meaning("argument", value._slot.label)
    return None


def _parts(text: str, value: object) -> list[tuple[str, object]]:
    kind = type(value)
    if kind is hl.RDom and isinstance(value, hl.RDom):
        return [(f"{text}.{axis}", rvar) for axis, rvar in zip("xyzw", value, strict=False)]
    if kind in (list, tuple) and isinstance(value, list | tuple):
        return [(f"{text}[{index}]", item) for index, item in enumerate(value[:_MOST_ITEMS])]
    if issubclass(kind, dict) and isinstance(value, dict):
        items = [
            item for item in list(islice(dict.items(value), _MOST_ITEMS)) if _is_plain(item[0])
        ]
        return [(f"{text}[{key!r}]".replace("'", '"'), item) for key, item in items]
    if _holds_attributes(kind):
        with contextlib.suppress(AttributeError):
            fields = list(object.__getattribute__(value, "__dict__").items())[:_MOST_ITEMS]
            return [(f"{text}.{name}", item) for name, item in fields if name.isidentifier()]
    return []


def _is_plain(key: object) -> bool:
    return type(key) is int or (type(key) is str and not set(key) & set("\"'\\"))


def _holds_attributes(kind: type) -> bool:
    """A generator, or an instance of one of the script's own classes."""
    return hasattr(kind, "generate") or _is_users(file_of(sys.modules.get(kind.__module__)))
