"""Requests on their way to a host, and results on their way back."""

from __future__ import annotations

import dataclasses
import io
import pickle
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, cast, get_origin

from ..profiler.formats import lanes, validate
from ..profiler.formats.codec import Malformed
from ..profiler.recording import Recording
from ..programs import Program
from .mirror import Mirror


def dump(message: object, mirror: Mirror, files: Collection[Path] = ()) -> bytes:
    """With the host's paths, and with no text of the editor's but that of `files`."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> tuple[bool, bytes] | None:
            if isinstance(value, PurePath):
                return True, _bytes(mirror.path(value) if value.anchor else value.as_posix())
            if type(value) is str and (word := mirror.word(value)) != value:
                return False, _bytes(word)
            return None

        def reducer_override(self, value: object) -> Any:
            if not isinstance(value, Program):
                return NotImplemented
            texts = {name: text for name, text in value.texts.items() if Path(name) in files}
            there = dataclasses.replace(value, texts=texts, environment="", also_sent=())
            return Program, tuple(getattr(there, each.name) for each in dataclasses.fields(there))

    content = io.BytesIO()
    Pickler(content, 5).dump(message)
    return content.getvalue()


def load(content: bytes) -> object:
    """Only on the host."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: tuple[bool, bytes]) -> Path | str:
            text = key[1].decode(errors="surrogateescape")
            return Path(text) if key[0] else text

    return Unpickler(io.BytesIO(content)).load()


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def pack(value: object, kinds: Sequence[object]) -> tuple[int, bytes]:
    """Which of the types it has, and its bytes."""
    for number, kind in enumerate(kinds):
        if isinstance(value, cast(type, get_origin(kind) or kind)):
            return number, lanes.pack(value)
    raise TypeError(f"a {type(value).__name__} is not among the request's kinds")


def unpack(content: bytes, kind: object, mirror: Mirror, files: Collection[Path]) -> object:
    """Raises what reading a `.lanes` file does. An edit can only be of one of `files`."""
    value: object = lanes.unpack(cast(type, kind), content, mirror.local_json)
    for part in parts_of(value):
        if isinstance(part, Recording):
            validate(part)
        elif isinstance(part, Path) and part not in files:
            raise Malformed(f"it names {part}, which is not a file of the program")
    return value


def parts_of(value: object) -> Iterator[object]:
    """It, and all inside it but the contents of a recording or a program."""
    yield value
    inner: Collection[object] = ()
    if isinstance(value, dict):
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value
    elif dataclasses.is_dataclass(value) and not isinstance(value, Recording | Program):
        inner = [getattr(value, each.name) for each in dataclasses.fields(value)]
    for each in inner:
        yield from parts_of(each)
