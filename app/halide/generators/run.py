"""Runs the generators of a file that realises nothing itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...base.errors import HalideError
from ..api.ahead_of_time import spelled, target_to_profile
from ..buffers.buffer import Buffer
from ..buffers.slots import BufferSlot, ScalarSlot
from ..expressions.diagnostics import listed
from ..expressions.locations import attributed_to
from ..expressions.target import Target, get_jit_target_from_environment
from ..pipelines.declarations import are_declarations_noted, asked_target, declare
from . import command_line
from .arguments import GeneratorArguments, check_names, parse_arguments
from .build import is_autoscheduler_param
from .context import GeneratorContext
from .fields import GeneratorParam, InputBuffer, fields_of
from .generator import Registration, registry


def run_generators(
    namespace: dict[str, Any], args: Sequence[str], name: str | None, target: Target | None = None
) -> bool:
    """Runs the named generator, or each one in the namespace. False if there is none."""
    names = chosen_generators(registry, namespace, name)
    if not names:
        return False
    given = parse_arguments(args)
    runs = [_Run(key, registry[key], given, target) for key in names]
    check_names(given, names, (key for run in runs for key in run.accepted))
    for run in runs:
        run.realize()
    return True


def chosen_generators(
    registered: Mapping[str, Registration], namespace: Mapping[str, object], name: str | None
) -> list[str]:
    """The named one; or else the script's own, without aliases; or else those that it imports."""
    if name in registered:
        return [str(name)]
    classes = [each for each in namespace.values() if isinstance(each, type)]
    found = {key: each for key, each in registered.items() if each.generator in classes}
    if found and name is not None:
        raise HalideError(f"there is no generator called {name}", None, f"Try: {listed(found)}.")
    own = [key for key, each in found.items() if each.module is namespace] or list(found)
    return [key for key in own if not found[key].params]


class _Run:
    def __init__(
        self, name: str, found: Registration, given: Mapping[str, str], target: Target | None
    ) -> None:
        self.name, self.given = name, given
        self.arguments = GeneratorArguments(name, given)
        fields = fields_of(found.generator)
        params = {key for key, field in fields.items() if isinstance(field, GeneratorParam)}
        chosen = {
            key: value
            for key, value in given.items()
            if key in params or is_autoscheduler_param(key)
        }
        lines = (line for line in command_line.given if line.generator == name)
        self.targets = [spelled(each) for line in lines for each in line.targets]
        if are_declarations_noted() and (shipped := asked_target() or "".join(self.targets[:1])):
            target = Target(shipped)
        with GeneratorContext(target or get_jit_target_from_environment()):
            self.generator = found.generator({**found.params, **chosen})
        self.build = self.generator._halide_build
        self.build.configure()
        self.accepted = [*sorted(params), *self.build.ports]

    def _read_files(self) -> None:
        """A file also gives the type and the dimensions that a declaration leaves open."""
        for key, port in self.build.ports.items():
            for suffix in (".type", ".dim"):
                if key + suffix in self.given:
                    self.build.given[key + suffix] = self.given[key + suffix]
            if isinstance(port, InputBuffer) and (file := self.arguments.read_file(key)):
                array = file.array
                if not port._types:
                    self.build.given.setdefault(f"{key}.type", Buffer(array).type())
                if port._dimensions is None:
                    self.build.given.setdefault(f"{key}.dim", array.ndim)

    def realize(self) -> None:
        self._read_files()
        generator = self.generator
        pipeline = self.build.generate({})
        pipeline._name = self.name
        if generator.using_autoscheduler():
            with attributed_to(pipeline._functions[0].created_at):  # no line of the script asks
                pipeline.apply_autoscheduler(generator.target(), generator.autoscheduler())
        slots: dict[str, BufferSlot | ScalarSlot] = {}
        for key, port in self.build.ports.items():
            made = getattr(generator, key)
            if port._is_input or key in self.given:
                slots[key] = made._slot if port._is_input else made.output_buffers()[0]._slot
        self.arguments.bind(slots)
        target = generator.target()
        if are_declarations_noted():
            inputs = [slots[key] for key in self.build.input_names()]
            declare(self.name, pipeline._compile(target), inputs, targets=self.targets)
            target = target_to_profile([target])
        compiled = pipeline._compiled(target)
        buffers = self.arguments.buffers_for(compiled)
        values = [slot.value for slot in compiled.scalars]
        compiled.run(buffers, compiled.completed(values, lambda: buffers))
