"""A program, and all that decides what it does."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Program:
    """Its paths are absolute, as a program may change the working folder."""

    path: Path
    texts: dict[str, str] = field(default_factory=dict)  # by path: used in place of the files
    arguments: tuple[str, ...] = ()
    generator_arguments: tuple[str, ...] = ()  # without any, a generator gets `arguments`
    schedule: Path | None = None
    threads: int | None = None
    environment: str = ""  # a Python environment that holds the script's own imports
    folder: Path | None = None  # where it runs; None: beside `path`
    typed_as: str = ""  # `path` as the user wrote it, which is what the program sees
    module: str = ""  # the name under which `python -m` would find `path`
    more_paths: tuple[Path, ...] = ()  # further sources to compile
    flags: tuple[str, ...] = ()  # for the compiler and the linker
    host: str = ""  # the machine that it runs on, as `ssh` names it
    also_sent: tuple[Path, ...] = ()  # to that host, beyond what its sources name

    @classmethod
    def from_here(
        cls,
        path: str | os.PathLike[str],
        arguments: Sequence[str] | None = None,
        schedule: Path | None = None,
        threads: int | None = None,
    ) -> Self:
        """As a command line gives it, in the present working folder."""
        return cls(
            Path(os.path.abspath(path)),
            arguments=tuple(arguments or ()),
            schedule=schedule and Path(os.path.abspath(schedule)),
            threads=threads,
            folder=Path.cwd(),
            typed_as=os.fspath(path),
        )

    @property
    def name(self) -> str:
        return self.module or self.typed_as or self.path.name

    @property
    def for_generators(self) -> tuple[str, ...]:
        return self.generator_arguments or self.arguments
