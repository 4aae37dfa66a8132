"""The `.lanes` file: a ZIP of one JSON manifest and raw arrays. See docs/reference/files.md."""

from __future__ import annotations

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, TypeVar

import numpy as np

from ..recording import Recording
from . import limits
from .codec import Malformed, check_version, from_plain, parse_integer, to_json
from .migrations import unstated_compiler
from .validation import validate

T = TypeVar("T")
VERSION = 1
MAGIC = b"PK"

_MANIFEST = "lanescope.json"
_TYPES = {
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
_NARROW_TYPES = [np.iinfo(name) for name in ("uint8", "int8", "uint16", "int16", "uint32", "int32")]
# Past this many bytes of arrays, inflating them would be most of the wait for the first picture.
_DEFLATE_BUDGET = 16 * limits.MIB


@dataclass
class _Array:
    """Stands in the manifest for an array, which is little-endian and in C order."""

    member: str
    type: str
    shape: list[int]
    stored_as: str
    delta: bool = False  # each value is stored as its difference from the one before


@dataclass
class _Manifest:
    format: int
    recordings: list[Recording]


def write(recordings: Sequence[Recording], file: BinaryIO, *, compact: bool) -> None:
    """`compact` spends time to save space, which suits a disk and not a pipe."""
    shared = recordings[0].program if recordings else None  # it is stored once
    later = [replace(r, program=None) if r.program is shared else r for r in recordings[1:]]
    _write(_Manifest(VERSION, [*recordings[:1], *later]), file, compact)


def pack(value: object) -> bytes:
    """Any plain data, in the same kind of archive."""
    buffer = io.BytesIO()
    _write({"format": VERSION, "value": value}, buffer, compact=True)
    return buffer.getvalue()


def unpack(kind: type[T], content: bytes, edit: Callable[[str], str]) -> T:
    """`edit` changes the manifest's text first. Raises as `read` does, and validates nothing."""
    with _open(io.BytesIO(content)) as archive:
        members = _Members(archive, lambda _: None)
        return from_plain(kind, members.manifest(edit).get("value"), members.array)


def _write(document: object, file: BinaryIO, compact: bool) -> None:
    arrays: list[np.ndarray] = []

    def store(array: np.ndarray) -> _Array:
        if array.dtype.name not in _TYPES:
            raise TypeError(f"an array of {array.dtype} cannot be stored")
        stored, delta = _narrowed(array) if compact else (array, False)
        arrays.append(np.ascontiguousarray(stored, stored.dtype.newbyteorder("<")))
        member = f"arrays/{len(arrays) - 1}"
        return _Array(member, array.dtype.name, list(array.shape), stored.dtype.name, delta)

    manifest = to_json(document, store)
    budget = _DEFLATE_BUDGET if compact else -1
    with zipfile.ZipFile(file, "w") as archive:
        _add(archive, _MANIFEST, manifest.encode(), deflate=compact)
        for index in sorted(range(len(arrays)), key=lambda index: arrays[index].nbytes):
            budget -= arrays[index].nbytes
            content = arrays[index].reshape(-1).view(np.uint8).data
            _add(archive, f"arrays/{index}", content, deflate=budget >= 0)


def read(file: BinaryIO, progress: Callable[[float], None]) -> list[Recording]:
    """Raises `Malformed`, `FileTooLarge` or `NewerFormat` for a file that it cannot use."""
    with _open(file) as archive:
        members = _Members(archive, progress)
        stated = members.manifest()
        manifest = from_plain(_Manifest, stated, members.array)
    for recording, keys in zip(manifest.recordings, stated["recordings"], strict=True):
        if "compiler" not in keys:
            recording.compiler = unstated_compiler(recording)
        validate(recording)
        if recording.program is None and recording.number is not None:
            recording.program = manifest.recordings[0].program
    return manifest.recordings


def encode(recordings: Sequence[Recording]) -> bytes:
    """The same format in memory, for sending to another process."""
    buffer = io.BytesIO()
    write(recordings, buffer, compact=False)
    return buffer.getvalue()


def _open(file: BinaryIO) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, EOFError):
        raise Malformed("it is cut short, or the index at its end is broken") from None


def _add(archive: zipfile.ZipFile, name: str, content: bytes | memoryview, deflate: bool) -> None:
    member = zipfile.ZipInfo(name)  # its date is fixed, so equal recordings give equal files
    member.external_attr = 0o644 << 16
    method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    archive.writestr(member, content, method, compresslevel=2)


def _narrowed(array: np.ndarray) -> tuple[np.ndarray, bool]:
    """Whole numbers in the smallest type that holds them, or their differences if sorted."""
    if array.dtype.kind not in "iu" or array.size < 64:
        return array, False
    delta = array.ndim == 1 and bool(np.all(array[1:] >= array[:-1]))
    values = np.diff(array, prepend=array.dtype.type(0)) if delta else array
    low, high = int(values.min()), int(values.max())
    for narrow in _NARROW_TYPES:
        if narrow.bits < array.itemsize * 8 and narrow.min <= low and high <= narrow.max:
            return values.astype(narrow.dtype), delta
    return values, delta


class _Members:
    """Reads from the archive, trusting none of the sizes that it states."""

    def __init__(self, archive: zipfile.ZipFile, progress: Callable[[float], None]) -> None:
        self._archive, self._progress = archive, progress
        self._total = sum(member.file_size for member in archive.infolist())
        self._done = self._allocated = 0
        limits.check_size("its unpacked size", self._total, limits.FILE_BYTES)

    def manifest(self, edit: Callable[[str], str] | None = None) -> dict[str, Any]:
        if _MANIFEST not in self._archive.NameToInfo:
            raise Malformed(f"it is a ZIP archive with no {_MANIFEST}")
        size = self._archive.getinfo(_MANIFEST).file_size
        limits.check_size("its manifest", size, limits.MANIFEST_BYTES)
        text = self._read(_MANIFEST, size)
        try:
            manifest = json.loads(edit(text.decode()) if edit else text, parse_int=parse_integer)
        except RecursionError:
            raise limits.too_deep() from None
        except ValueError as error:
            raise Malformed(f"{_MANIFEST} is not JSON: {error}") from None
        check_version(manifest, VERSION)
        return manifest

    def array(self, value: object) -> np.ndarray:
        layout = _array_layout(value)
        count = math.prod(layout.shape)
        stored_type = np.dtype(layout.stored_as).newbyteorder("<")
        self._allocated += count * np.dtype(layout.type).itemsize
        limits.check_size("its unpacked size", self._allocated, limits.FILE_BYTES)
        content = self._read(layout.member, count * stored_type.itemsize)
        array = np.frombuffer(content, stored_type).astype(layout.type)
        if layout.delta:
            np.cumsum(array, out=array)
        return array.reshape(layout.shape)

    def _read(self, name: str, size: int) -> bytes:
        member = self._archive.NameToInfo.get(name)
        if member is None:
            raise Malformed(f"{name} is missing from the archive")
        if member.file_size != size:
            raise Malformed(f"{name} holds {member.file_size} bytes, where {size} are needed")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Malformed(f"{name} is packed by an unknown method")
        try:
            with self._archive.open(member) as stream:
                content = stream.read(size)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
            content = None
        if content is None or len(content) != size:
            raise Malformed(f"{name} does not match its checksum")
        self._done += size
        self._progress(min(self._done / max(self._total, 1), 1))
        return content


def _array_layout(value: object) -> _Array:
    layout = from_plain(_Array, value)
    if not {layout.type, layout.stored_as} <= _TYPES:
        raise Malformed("an array has an unknown type")
    if (layout.delta or layout.stored_as != layout.type) and not (
        "int" in layout.type and "int" in layout.stored_as
    ):
        raise Malformed("an array is stored in a way that does not suit its type")
    room = math.prod(max(extent, 1) for extent in layout.shape[:32])
    if len(layout.shape) > 32 or min(layout.shape, default=0) < 0 or room >= 2**56:
        raise Malformed("an array has an impossible shape")
    return layout
