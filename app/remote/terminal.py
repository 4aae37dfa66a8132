"""Runs a command line on a host, for a user at a terminal."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import queue
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.prompt import Confirm
from rich.text import Text

from ..base.errors import LanescopeError
from ..base.files import write_atomically
from ..profiler.formats.codec import Malformed
from ..programs import Program
from . import returns, values, wire
from .consent import Question
from .files import digest_of
from .link import Link
from .mirror import Mirror
from .needs import files_for

_MOST_FILES_LISTED = 40


@dataclass(frozen=True)
class CommandLine:
    words: list[str]
    program: Program | None
    inputs: list[Path]
    naming_inputs: list[str]  # words that may name further files
    outputs: list[Path]
    kept_there: list[Path]
    edits_sources: bool
    prints_to_stdout: bool


def run_command(
    host: str, line: CommandLine, take: Callable[[Any], object], may_install: bool
) -> int:
    """Returns its exit status."""
    program, folder = line.program, Path.cwd()
    files = files_for(program, line.inputs, line.naming_inputs) if program else []
    outputs = line.outputs + files * line.edits_sources
    before = [digest_of(path) for path in outputs]
    events: queue.SimpleQueue[object] = queue.SimpleQueue()

    def receive(notice: wire.Notice, payload: bytes) -> None:
        mirror = Mirror(link.root)
        match notice:
            case wire.Value(_, kind, is_result) if 0 <= kind < len(returns.KINDS):
                if is_result != (kind == 0):
                    raise Malformed("a result is of the wrong kind")
                events.put(values.unpack(payload, returns.KINDS[kind], mirror, files))
            case wire.Written(number) if 0 <= number < len(outputs):
                events.put((outputs[number], before[number], payload))
            case wire.Printed(text, is_error):
                events.put(wire.Printed(mirror.local_text(text), is_error))
            case wire.Failed(_, cause):
                events.put(LanescopeError(cause))

    link = Link(host, lambda question: _ask(question, may_install), receive, events.put, True)
    with contextlib.closing(link):
        link.open(_progress)
        mirror = Mirror(link.root, [*files, *outputs, *line.kept_there])
        if program:
            link.send_files(program, files, mirror, _progress)
        command = wire.Command(
            tuple(mirror.word(word, folder) for word in line.words),
            mirror.path(folder),
            tuple(map(mirror.path, outputs)),
            (line.prints_to_stdout and sys.stdout.isatty(), sys.stderr.isatty()),
            shutil.get_terminal_size().columns,
        )
        link.send(pickle.dumps(wire.Submit(0, command, False)))
        return _follow(link, events, line.prints_to_stdout, take)


def _follow(
    link: Link, events: queue.SimpleQueue[object], to_stdout: bool, take: Callable[[Any], object]
) -> int:
    interrupts = 0
    while True:
        try:
            event = events.get()
        except KeyboardInterrupt:  # the command decides what the first two mean
            if (interrupts := interrupts + 1) > 2:
                raise
            link.send(pickle.dumps(wire.Control(0, "interrupt")))
            continue
        match event:
            case int(status):
                return status
            case LanescopeError():
                raise event
            case wire.Printed(text, is_error):
                stream = sys.stdout if to_stdout and not is_error else sys.stderr
                print(text, end="", file=stream, flush=True)
            case (Path() as path, str(before), bytes(content)):
                _write(path, before, content)
            case _:
                take(event)


def _write(path: Path, before: str, content: bytes) -> None:
    if digest_of(path) == before:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
        return
    beside = path.with_name(f"{path.stem}.{os.urandom(3).hex()}{path.suffix}")
    write_atomically(beside, content)
    raise LanescopeError(
        f"{path}: not replaced, since another program changed it meanwhile",
        remedy=f"The host's version is in {beside.name}.",
    )


def _ask(question: Question, may_install: bool) -> bool:
    """With nobody to ask, files are listed and sent, and nothing is installed."""
    is_install, can_ask = question.action == "Install", sys.stdin.isatty() and sys.stderr.isatty()
    if is_install and (may_install or not can_ask):
        return may_install
    names = [f"  {line}" for line in question.listing(_MOST_FILES_LISTED)]
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    text = question.text if can_ask else f"Sending{question.text.removeprefix('Send')[:-1]}:"
    console.print(Text("\n".join([text, *names, question.detail])))
    return not can_ask or Confirm.ask(question.action, console=console)


@functools.lru_cache(1)
def _say(activity: str) -> None:
    """Once, and as a plain line, since ssh or a question may come in between."""
    if not activity.startswith("Connecting"):
        print(activity, file=sys.stderr)


def _progress(activity: str, done: float | None) -> None:
    _say(activity)
