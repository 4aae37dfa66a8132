"""`hl.main()`: Halide's command line for generators. The installed Halide writes the files."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NamedTuple

from ...engine import interception
from ...libhalide.ahead_of_time import Library, run_main
from ..api import plugins
from ..api.ahead_of_time import library_of, spelled, through_halide
from ..expressions.diagnostics import listed, mistake
from ..expressions.target import Target
from .context import GeneratorContext
from .generator import registry


class CommandLine(NamedTuple):
    generator: str  # empty where only the runtime is asked for
    targets: list[Target]
    params: dict[str, str]
    plugins: list[str]


given: list[CommandLine] = []  # to `hl.main()` by the script that is being profiled


def parse(words: Sequence[str]) -> CommandLine | None:
    """None unless it asks for files. Each of Halide's flags takes one value."""
    flags: dict[str, str] = {}
    params: dict[str, str] = {}
    rest = iter(words)
    for word in rest:
        if word.startswith("-"):
            flags[word] = next(rest, "")
        elif "=" in word:
            name, _, value = word.partition("=")
            params[name] = value
    if "-g" not in flags and "-r" not in flags:
        return None
    targets = [Target(each) for each in params.pop("target", "host").split(",")]
    libraries = list(filter(None, flags.get("-p", "").split(",")))
    return CommandLine(flags.get("-g", ""), targets, params, libraries)


def main() -> None:
    """Does what `sys.argv` asks, as Halide's does. While profiling, `-g NAME` may be left out."""
    line = parse(sys.argv[1:])
    if line is None and interception.active is not None:
        return
    libraries = []
    if line and line.generator:
        if line.generator not in registry:
            cause = f"there is no generator called {line.generator}"
            raise mistake(cause, f"There are: {listed(registry)}.")
        if interception.active is not None:
            given.append(line)
        libraries = [(spelled(each), _library(line, each)) for each in line.targets]
        for plugin in line.plugins:
            plugins.load_plugin(plugin)
    through_halide(run_main, sys.argv, line.generator if line else "", libraries)


def _library(line: CommandLine, target: Target) -> Library:
    found = registry[line.generator]
    with GeneratorContext(target):
        generator = found.generator({**found.params, **line.params})
    build = generator._halide_build
    compiled = build.pipeline()._compile(target)
    return library_of(compiled, [getattr(generator, name) for name in build.input_names()])
