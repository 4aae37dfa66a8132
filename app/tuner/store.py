"""The trials file: SQLite, which gets each trial as it ends. See docs/reference/files.md."""

from __future__ import annotations

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import LanescopeError
from .trials import Candidate, Trial, TrialOutcome

APPLICATION_ID = int.from_bytes(b"LsTn")
VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS studies (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    pipeline TEXT NOT NULL,
    target TEXT NOT NULL,
    hardware TEXT NOT NULL,
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE IF NOT EXISTS trials (
    study INTEGER NOT NULL REFERENCES studies,
    number INTEGER NOT NULL,
    elapsed REAL NOT NULL,
    technique TEXT NOT NULL,
    schedule TEXT,
    genes TEXT NOT NULL,
    status TEXT NOT NULL,
    seconds REAL,
    score REAL,
    detail TEXT NOT NULL,
    cost REAL NOT NULL
);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""


class TrialStore:
    """A study holds the trials of one algorithm, at one set of shapes, on one kind of hardware."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            self._database = sqlite3.connect(path, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self._database.close()
                raise

    def _prepare(self) -> None:
        owner, version, tables = (
            self._database.execute(query).fetchone()[0]
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if not tables and not owner:
            self._database.executescript(_SCHEMA)
        elif owner != APPLICATION_ID:
            raise LanescopeError(
                f"{self.path} is a database of some other program",
                remedy="Name another file with --trials.",
            )
        elif version > VERSION:
            raise LanescopeError(
                f"{self.path} has format {version}, and this Lanescope reads up to {VERSION}",
                remedy="Update Lanescope, or name another file with --trials.",
            )
        # A commit then outlives a kill at once, and costs no wait for the disk.
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = NORMAL")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError) as error:
            raise LanescopeError(
                f"cannot keep trials in {self.path}: {error}",
                remedy="Name another file with --trials.",
            ) from None

    def study(self, key: str, pipeline: str, target: str, hardware: str, fresh: bool) -> int:
        """The latest with this key, or a new one."""
        with self._explained():
            query = "SELECT max(id) FROM studies WHERE key = ?"
            found = None if fresh else self._database.execute(query, (key,)).fetchone()[0]
            return (
                found
                or self._database.execute(
                    "INSERT INTO studies (key, pipeline, target, hardware) VALUES (?, ?, ?, ?)",
                    (key, pipeline, target, hardware),
                ).lastrowid
                or 0
            )

    def trials(self, study: int) -> list[Trial]:
        with self._explained():
            rows = self._database.execute(
                "SELECT number, elapsed, technique, schedule, genes, status, seconds, score,"
                " detail, cost FROM trials WHERE study = ? ORDER BY rowid",
                (study,),
            )
            return [
                Trial(
                    number,
                    elapsed,
                    Candidate(technique, text, json.loads(genes)),
                    TrialOutcome(*rest),
                )
                for number, elapsed, technique, text, genes, *rest in rows
            ]

    def add(self, study: int, trial: Trial) -> None:
        candidate, outcome = trial.candidate, trial.outcome
        made = candidate.technique, candidate.text, json.dumps(candidate.genes)
        found = outcome.status, outcome.seconds, outcome.score, outcome.detail, outcome.cost
        with self._explained():
            self._database.execute(
                "INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (study, trial.number, trial.elapsed, *made, *found),
            )

    def close(self) -> None:
        self._database.close()
