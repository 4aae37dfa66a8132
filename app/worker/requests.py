"""The basic requests: profile a script, ask for more of a profile, open a file."""

from __future__ import annotations

import gc
import importlib
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..profiler.recording import Recording
from .messages import Context, Request
from .scripts import Script, isolated

_PROGRESS_INTERVAL = 0.05  # seconds; each report wakes the window, which disturbs the timing


@dataclass(frozen=True)
class ProfileScript(Request[list[Recording]]):
    script: Script
    target: str = "cpu"
    runs: int | None = None
    pipeline: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def perform(self, context: Context) -> list[Recording]:
        from ..profiler.options import Options

        context.kept.pop("profile", None)
        gc.collect()
        script = self.script
        context.spoiled |= self.target == "halide"  # it numbers its Funcs on from script to script
        options = Options(
            target=self.target,
            runs=self.runs,
            pipeline=self.pipeline,
            settings=self.settings,
            progress=_sparing(context.progress),
            hurried=True,
        )
        with isolated(script, context):
            profile = script.profile(options, live=True)
        context.kept["profile"] = self.token, profile
        return list(profile.recordings)


@dataclass(frozen=True)
class AskProfile(Request[Any]):
    """More of one recording, such as a Func's image. Profiles again if the worker has moved on."""

    run: ProfileScript
    index: int
    what: str
    arguments: dict[str, Any]

    def perform(self, context: Context) -> Any:
        if context.kept.get("profile", (None,))[0] != self.run.token:
            self.run.perform(context)
        _, profile = context.kept["profile"]
        with isolated(self.run.script, context):
            return profile.request(self.index, self.what, **self.arguments)


class TargetChoices(NamedTuple):
    variants: list[str]  # machines or devices
    options: list[str]


@dataclass(frozen=True)
class DescribeTarget(Request[TargetChoices]):
    name: str

    def perform(self, context: Context) -> TargetChoices:
        from ..profiler import targets

        target = importlib.import_module(f"{targets.__name__}.{self.name}").TARGET
        return TargetChoices(target.variants(), list(target.known_settings))


@dataclass(frozen=True)
class LoadFile(Request[list[Recording]]):
    """A saved profile or another tool's trace. Parsing one in the window would stall it."""

    path: Path

    def perform(self, context: Context) -> list[Recording]:
        from ..profiler.formats import load

        report = _sparing(context.progress)
        return load(self.path, lambda done: report("Reading", done))


@dataclass(frozen=True)
class ExportRecording(Request[None]):
    recording: Recording
    path: Path
    writer: str  # the name of a function in `profiler.formats`

    def perform(self, context: Context) -> None:
        from ..profiler import formats

        getattr(formats, self.writer)([self.recording], self.path)


def _sparing(report: Callable[[str, float | None], None]) -> Callable[[str, float | None], None]:
    last_activity, last_time = "", 0.0

    def spare(activity: str, done: float | None) -> None:
        nonlocal last_activity, last_time
        now = time.monotonic()
        if activity != last_activity or now - last_time > _PROGRESS_INTERVAL:
            last_activity, last_time = activity, now
            report(activity, done)

    return spare
