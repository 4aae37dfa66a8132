"""What the IDE remembers across scripts: theme, layout, recent and open files."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from ..base.files import FileError
from .store import Record, Value, read_record, state_folder, typed, update_record

_RECENT_LIMIT = 12


class Preferences:
    """A change that cannot be written holds for this session, and `on_error` is told."""

    def __init__(self, on_error: Callable[[FileError], object]) -> None:
        self._path = state_folder() / "preferences.json"
        self._record = read_record(self._path)
        self._on_error = on_error

    def get(self, key: str, default: Value) -> Value:
        return typed(self._record, key, default)

    def set(self, **values: object) -> None:
        self._change(lambda record: record.update(values))

    def paths(self, key: str) -> list[Path]:
        return [Path(name) for name in _strings(self._record, key)]

    def add_recent(self, path: Path) -> None:
        def change(record: Record) -> None:
            names = dict.fromkeys([str(path), *_strings(record, "recent")])
            record["recent"] = list(names)[:_RECENT_LIMIT]

        self._change(change)

    def _change(self, change: Callable[[Record], object]) -> None:
        change(self._record)
        try:
            update_record(self._path, change)
        except FileError as error:
            self._on_error(error)


def _strings(record: Record, key: str) -> list[str]:
    items: list[object] = typed(record, key, [])
    return [item for item in items if isinstance(item, str)]
