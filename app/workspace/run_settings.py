"""How each script is run. It is the user's own state, so a project cannot pick a program to run."""

from __future__ import annotations

import dataclasses
import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import LanescopeError
from ..base.generator_settings import SettingsByGenerator
from ..profiler.options import NO_HALIDE
from ..profiler.target_table import DEFAULT_TARGET, find_traits
from .store import key_for, read_record, state_folder, typed, update_record


@dataclass(frozen=True)
class RunSettings:
    target: str = DEFAULT_TARGET  # NAME or NAME:VARIANT
    host: str = ""  # as `ssh` names it; "": this machine
    also_sent: str = ""  # to that host: files and folders, quoted as in a shell
    threads: int = 0  # 0: one for each core
    runs: int = 0  # 0: until the figure is steady
    arguments: str = ""  # quoted as in a shell
    generator_arguments: str = ""  # NAME=VALUE, one a line
    pipeline: str = ""  # "": all of them
    target_options: dict[str, str] = field(default_factory=dict)  # NAME=VALUE words, by target
    environment: str = ""
    sources: str = ""  # further ones of a C or C++ program, quoted as in a shell
    flags: str = ""  # for its compiler and linker, likewise
    generators: dict[str, object] = field(default_factory=dict)  # what its last run showed
    schedule: str = ""  # "": as written
    under_halide: bool = field(default_factory=lambda: not os.environ.get(NO_HALIDE))
    live: bool = False
    picture: str = ""  # what the Image tab gives the inputs: see `pictures.py`

    @property
    def target_name(self) -> str:
        traits = find_traits(self.target)
        return traits.name if traits else self.target

    def argument_list(self) -> tuple[str, ...]:
        return _split(self.arguments, "the arguments")

    def generator_argument_list(self) -> tuple[str, ...]:
        lines = [line for line in self.generator_arguments.splitlines() if line.strip()]
        return tuple("=".join(_pair(line, "generator")) for line in lines)

    def known_generators(self) -> SettingsByGenerator:
        if not self.generators:
            return {}
        import msgspec  # the window starts without it

        try:
            return msgspec.convert(self.generators, SettingsByGenerator)
        except msgspec.ValidationError:
            return {}

    def source_paths(self, script: Path) -> tuple[Path, ...]:
        return _paths(self.sources, "the further sources", script)

    def sent_paths(self, script: Path) -> tuple[Path, ...]:
        return _paths(self.also_sent, "the further files to send", script)

    def flag_list(self) -> tuple[str, ...]:
        return tuple(map(os.path.expanduser, _split(self.flags, "the compiler flags")))

    def target_settings(self) -> dict[str, str]:
        words = _split(str(self.target_options.get(self.target_name, "")), "the target options")
        return dict(_pair(word, "target") for word in words)


def load_settings(script: Path, defaults: RunSettings) -> RunSettings:
    record = read_record(_file_for(script))
    names = [each.name for each in dataclasses.fields(RunSettings)]
    return RunSettings(**{name: typed(record, name, getattr(defaults, name)) for name in names})


def save_settings(script: Path, changes: dict[str, object]) -> None:
    """Raises `FileError`."""
    update_record(_file_for(script), lambda record: record.update(changes, script=str(script)))


def _file_for(script: Path) -> Path:
    return state_folder() / "scripts" / f"{key_for(script)}.json"


def _split(text: str, what: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text.replace(os.sep, "/")))
    except ValueError as error:
        raise LanescopeError(f"{what} cannot be read: {str(error).lower()}") from None


def _paths(text: str, what: str, script: Path) -> tuple[Path, ...]:
    words = map(os.path.expanduser, _split(text, what))
    paths = dict.fromkeys(Path(os.path.realpath(script.parent / word)) for word in words)
    return tuple(path for path in paths if path != script)


def _pair(text: str, owner: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise LanescopeError(f"the {owner} option {text.strip()!r} is not of the form NAME=VALUE")
    return name.strip(), value.strip()
