"""The results of operator test cases, kept with their profiles in the user's state folder.

Each case has files of its own, so the IDE and the command can both write at once.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ..base.files import cannot_write, write_atomically
from ..base.source import Span
from .recording import Recording

FORMAT = 1
Status = Literal["passed", "failed", "error", "skipped"]


@dataclass
class CaseResult:
    file: str
    name: str  # as pytest has it after the file's name; empty for a file that does not load
    target: str
    status: Status = "passed"
    order: int = 0  # in its file
    time: float = 0.0  # when it ran
    cycles: int | None = None  # of one run of each of its pipelines, together
    seconds: float | None = None
    message: str = ""
    span: Span | None = None  # where it failed, or else where it is defined
    profile: str | None = None  # the path of its `.lanes` file

    @property
    def title(self) -> str:
        return "::".join(filter(None, (os.path.basename(self.file), self.name)))

    @property
    def is_fault(self) -> bool:
        return self.status in ("failed", "error")


class ProfiledCase(NamedTuple):
    """What a host sends, for the user's own machine to keep."""

    result: CaseResult
    recordings: list[Recording]


def keep_result(result: CaseResult, recordings: Sequence[Recording]) -> None:
    """Replaces the last result of that case on that target. Raises `FileError`."""
    from . import formats  # the window imports this module, and starts without the formats
    from .formats.codec import to_json

    record = _folder(result.file) / f"{_key(f'{result.name} {result.target}')}.json"
    profile, result.profile = record.with_suffix(".lanes"), None
    try:
        record.parent.mkdir(parents=True, exist_ok=True)
        if not recordings:
            profile.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(record.parent, error) from None
    if recordings:
        formats.save(recordings, profile)
        result.profile = str(profile)
    write_atomically(record, to_json({"format": FORMAT, "case": result}), durable=False)


def forget_others(file: str, target: str, names: Collection[str]) -> None:
    """Drops the results of the file's cases that no longer exist."""
    for record, result in _read(_folder(file)):
        if result.target == target and result.name not in names:
            with contextlib.suppress(OSError):
                record.unlink()
                record.with_suffix(".lanes").unlink()


def kept_results(path: Path) -> list[CaseResult]:
    """Of a test file, or of all below a folder, in the order in which they run."""
    found = []
    for folder in _root().glob("*") if path.is_dir() else [_folder(str(path))]:
        for _, result in _read(folder):
            if not (Path(result.file).is_relative_to(path) and os.path.exists(result.file)):
                break  # all in this folder are of that file
            found.append(result)
    return in_order(found)


def case_files(path: Path) -> list[Path]:
    """What pytest starts from, for a test file or a folder."""
    patterns = ("test_*.py", "*_test.py", "conftest.py") if path.is_dir() else ()
    below = (each for pattern in patterns for each in path.rglob(pattern))
    files = [each for each in below if "site-packages" not in each.relative_to(path).parts]
    for folder in (path if patterns else path.parent, *path.parents[:2]):
        files += [folder / "conftest.py", folder / "pytest.ini"]
    return [each for each in (path, *files) if each.is_file()]


def in_order(results: Collection[CaseResult]) -> list[CaseResult]:
    return sorted(results, key=lambda result: (result.file, result.order, result.target))


def _read(folder: Path) -> Iterator[tuple[Path, CaseResult]]:
    """Passes over what is damaged, or was written by a later release."""
    from .formats.codec import check_version, from_plain  # as above

    for record in folder.glob("*.json"):
        with contextlib.suppress(OSError, ValueError, RecursionError):
            document = json.loads(record.read_bytes())
            check_version(document, FORMAT)
            yield record, from_plain(CaseResult, document.get("case"))


def _root() -> Path:
    import platformdirs  # slow to load

    return platformdirs.user_state_path("lanescope", appauthor=False) / "cases"


def _folder(file: str) -> Path:
    return _root() / _key(file)


def _key(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]
