"""Compiled code on disk. It only ever saves time: whatever goes wrong here is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from pathlib import Path

import platformdirs

from ...base.errors import LanescopeError
from ...base.files import as_at_start, write_atomically

MAX_BYTES = 256 << 20
_SHARDS = 16  # by a key's first hex digit; each is trimmed alone, so a write lists few files
_CHECK_BYTES = hashlib.sha256().digest_size
_ENTRY = re.compile(r"[0-9a-f]{64}")


def cache_folder() -> Path | None:
    """Where caches go; None where LANESCOPE_CACHE_DIR turns them off."""
    chosen = os.environ.get("LANESCOPE_CACHE_DIR")
    if chosen is not None:
        return as_at_start(os.path.expanduser(chosen)) if chosen else None
    return platformdirs.user_cache_path("lanescope")


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()


def fetch(key: str) -> bytes | None:
    path = _path(key)
    if path is None:
        return None
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[_CHECK_BYTES:]
    if stored[:_CHECK_BYTES] != _check(key, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as recently used
    return data


def store(key: str, data: bytes) -> None:
    path = _path(key)
    if path is None:
        return
    with contextlib.suppress(OSError, LanescopeError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _check(key, data) + data, durable=False)
        _trim(path.parent)


def _path(key: str) -> Path | None:
    folder = cache_folder()
    return folder / "code-1" / key[0] / key if folder else None


def _check(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _trim(shard: Path) -> None:
    """Deletes the entries used longest ago, until the shard fits its part of the bound."""
    with os.scandir(shard) as found:
        entries = [(entry.stat(), entry.path) for entry in found if _ENTRY.search(entry.name)]
    entries.sort(key=lambda entry: entry[0].st_mtime_ns, reverse=True)
    total = 0
    for status, path in entries:
        total += status.st_size
        if total > MAX_BYTES // _SHARDS:
            os.unlink(path)
