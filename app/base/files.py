"""Writing a file so that a crash or a full disk leaves the old one whole."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from . import system
from .errors import LanescopeError

PathLike = str | os.PathLike[str]

_ABANDONED_SECONDS = 3600
_WRITE_REMEDIES = {
    errno.ENOSPC: "Free some space, or choose another disk.",
    errno.EDQUOT: "Free some space, or choose another disk.",
    errno.ENOENT: "Create its folder first.",
    errno.EACCES: "Choose a place that you may write to.",
    errno.EROFS: "Choose a place that you may write to.",
    errno.EISDIR: "Give the name of a file.",
}
_START_FOLDER = ""
with contextlib.suppress(OSError):  # it may have been removed
    _START_FOLDER = os.getcwd()


class FileError(LanescopeError):
    """A file that cannot be read or written. The message names the file and the cause."""


def as_at_start(path: PathLike) -> Path:
    """What a relative path meant when Lanescope was imported. A script may change the folder."""
    return Path(_START_FOLDER, path)


def cannot_read(path: PathLike, error: OSError) -> FileError:
    return FileError(f"{os.fspath(path)}: cannot read: {error.strerror or error}")


def cannot_write(path: PathLike, error: OSError) -> FileError:
    cause = f"{os.fspath(path)}: cannot write: {error.strerror or error}"
    return FileError(cause, remedy=_WRITE_REMEDIES.get(error.errno or 0, ""))


def first_new(path: Path) -> Path:
    """The outermost part of a path that has yet to be made."""
    return next((each for each in reversed(path.parents) if not each.exists()), path)


def check_writable(path: PathLike) -> None:
    """Fails now where `atomic_write` plainly would, so that no long job runs for nothing."""
    target = Path(os.path.realpath(path))
    try:
        if _is_stream(path):
            return
        _refuse_protected(target)
        if not target.parent.is_dir():
            raise _os_error(errno.ENOENT)
        if not os.access(target.parent, os.W_OK):
            raise _os_error(errno.EACCES)
    except OSError as error:
        raise cannot_write(path, error) from None


@contextlib.contextmanager
def atomic_write(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` if the block ends well.

    Symbolic links are followed and permissions kept. A cache, which can be rebuilt after a power
    cut, may pass `durable=False` to skip waiting for the disk. Raises `FileError`.
    """
    try:
        if _is_stream(path):
            with open(path, "ab") as stream:
                yield stream
        else:
            with _replacement(Path(os.path.realpath(path)), durable) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write(path, error) from None


def write_atomically(path: PathLike, content: bytes | str, *, durable: bool = True) -> None:
    """Writes all of `content` or nothing. Text goes as UTF-8, with its line ends as they are."""
    with atomic_write(path, durable=durable) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


@contextlib.contextmanager
def locked(folder: PathLike) -> Iterator[None]:
    """Waits for other processes that hold the folder. Where it cannot be locked, goes on."""
    with contextlib.ExitStack() as cleanup:
        with contextlib.suppress(OSError):  # some network disks have no locks
            descriptor = system.open_lock(folder)
            cleanup.callback(os.close, descriptor)
            system.lock(descriptor)
        yield


@contextlib.contextmanager
def _replacement(target: Path, durable: bool) -> Iterator[BinaryIO]:
    _refuse_protected(target)
    if durable:
        _remove_abandoned_drafts(target)
    draft = target.with_name(f".{target.name[:48]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(OSError):  # a new file, or a disk that keeps no permissions
                os.chmod(draft, stat.S_IMODE(target.stat().st_mode))
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise
    if durable:
        _sync_folder(target.parent)


def _remove_abandoned_drafts(target: Path) -> None:
    """Those of saves that were killed. A draft in use is written to far more often."""
    with contextlib.suppress(OSError):
        for draft in target.parent.glob(f".{glob.escape(target.name[:48])}.{'[0-9a-f]' * 8}.tmp"):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def _is_stream(path: PathLike) -> bool:
    """Whether `path` is a pipe or a device, which must be written to and never replaced."""
    if os.fspath(path) in ("/dev/stdout", "/dev/stderr"):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _refuse_protected(target: Path) -> None:
    # Renaming over a read-only file would succeed, against its owner's wish.
    if target.is_dir():
        raise _os_error(errno.EISDIR)
    if target.exists() and not os.access(target, os.W_OK):
        raise _os_error(errno.EACCES)


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every system can open or sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _os_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))
