"""Builds a script's generators in Halide, and calls them on the inputs that `cpu` would use."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import ModuleType

from .... import halide as ours
from ....base import phases
from ....base.generator_settings import GeneratorSetting, SettingsByGenerator, port_setting
from ....halide.api.ahead_of_time import spelled
from ....halide.expressions.locations import attributed_to
from ....halide.generators import command_line
from ....halide.generators.arguments import GeneratorArguments, check_names, parse_arguments
from ....halide.generators.build import is_autoscheduler_param, param_texts
from ....halide.generators.generator import Registration
from ....halide.generators.run import chosen_generators
from ....halide.generators.settings import param_setting, settings_in
from ....libhalide.installation import shipped_plugin
from ....libhalide.recipes import HalideObject
from .arrays import our_type
from .calls import CallableBuild, Watcher
from .mirror import Lost, Mirror
from .patching import Hook, Patches
from .versions import Version

_TRUTH = {"true": True, "false": False}  # Halide takes any text for true


class HalideGenerators:
    def __init__(self, hl: ModuleType, mirror: Mirror, watcher: Watcher, patches: Patches) -> None:
        self._hl, self.mirror, self._watcher, self._patches = hl, mirror, watcher, patches
        # Halide has no public way to list its generators, or to forget them.
        helpers = hl._generator_helpers
        patches.replace(helpers, "_python_generators", dict(helpers._python_generators))
        self._registry: dict[str, HalideObject] = helpers._python_generators
        self._built: HalideObject = None  # the latest generator
        patches.before(hl.Generator, "_build_pipeline", self._on_build)
        patches.before(hl, "create_callable_from_generator", self._on_create_callable)
        patches.before(hl, "main", _on_main)

    def run(
        self,
        namespace: dict[str, object],
        args: Sequence[str],
        name: str | None,
        target: ours.Target | None = None,
    ) -> None:
        """Gives the profile a call of the named generator, or of each one in the namespace."""
        chosen = chosen_generators(self._registrations(), namespace, name)
        kinds = {key: self._registry[key] for key in chosen}
        if not kinds:
            return
        given = parse_arguments(args)
        made = {key: self._configured(kind, given, target) for key, kind in kinds.items()}
        check_names(
            given, list(made), (key for each, _ in made.values() for key in each._requirements)
        )
        for generator, arguments in made.values():
            self._call(generator, arguments)

    def settings(self, namespace: dict[str, object]) -> SettingsByGenerator:
        return settings_in(self._registrations(), namespace, self._declared_settings)

    def _registrations(self) -> dict[str, Registration]:
        return {key: _registration(kind) for key, kind in self._registry.items()}

    def _declared_settings(self, found: Registration) -> Iterator[GeneratorSetting]:
        hl, bases = self._hl, reversed(found.generator.__mro__)
        for name, field in {k: each for base in bases for k, each in vars(base).items()}.items():
            if isinstance(field, hl.GeneratorParam):
                is_type = isinstance(field._value, hl.Type)
                default = our_type(field._value) if is_type else field._value
                yield param_setting(name, default, found.params)
            elif isinstance(field, hl.InputBuffer | hl.InputScalar | hl.OutputBuffer):
                types, dimensions = field._get_types_and_dimensions()
                yield port_setting(
                    name,
                    not isinstance(field, hl.OutputBuffer),
                    isinstance(field, hl.InputScalar | hl.OutputScalar),
                    map(our_type, types),
                    None if dimensions < 0 else dimensions,
                )

    def compiled(self) -> Iterator[tuple[str, Callable[[], object]]]:
        for version in {each.twin: each for each in self._watcher.compiled}.values():
            yield version.name, partial(self._add_at_estimates, version)

    def _add_at_estimates(self, version: Version) -> None:
        arguments = GeneratorArguments(version.name, None)
        with self._patches.listening(False):
            arguments.bind({slot.label: slot for slot in version.scalars})
            self._watcher.add(version, arguments)

    def _configured(
        self, kind: HalideObject, given: Mapping[str, str], target: ours.Target | None
    ) -> tuple[HalideObject, GeneratorArguments]:
        hl, arguments = self._hl, GeneratorArguments(kind._halide_registered_name, given)
        params: dict[str, object] = {}
        for key, text in given.items():
            port, _, suffix = key.partition(".")
            field = getattr(kind, port, None)
            if isinstance(field, hl.GeneratorParam):
                params[key] = _TRUTH.get(text.lower(), text) if type(field._value) is bool else text
            elif suffix in ("type", "dim"):
                params[key] = text
            elif isinstance(field, hl.InputBuffer) and (file := arguments.read_file(key)):
                types, dimensions = field._get_types_and_dimensions()
                if not types:
                    params.setdefault(f"{key}.type", hl.Buffer(file.array).type())
                if dimensions < 0:
                    params.setdefault(f"{key}.dim", file.array.ndim)
        settings = {k.partition(".")[2]: v for k, v in given.items() if is_autoscheduler_param(k)}
        autoscheduler = hl.AutoschedulerParams(settings.pop("", ""), settings)
        own = hl.Target(spelled(target)) if target else hl.get_jit_target_from_environment()
        with hl.GeneratorContext(own, autoscheduler):
            generator = kind(params)
        generator._get_arginfos()
        return generator, arguments

    def _call(self, generator: HalideObject, arguments: GeneratorArguments) -> None:
        hl, mirror = self._hl, self.mirror
        pipeline = generator._build_pipeline()
        if generator.using_autoscheduler():
            if plugin := shipped_plugin(f"autoschedule_{generator.autoscheduler().name.lower()}"):
                hl.load_plugin(plugin)
            twin = mirror.pipeline_of(pipeline)  # no line of the script asks for the schedule
            with attributed_to(None if isinstance(twin, Lost) else twin._functions[0].span):
                pipeline.apply_autoscheduler(generator.target(), generator.autoscheduler())
        ports = {port.name: getattr(generator, port.name) for port in generator._get_arginfos()}
        sources = {
            key: port.output_buffers()[0] if isinstance(port, hl.Func) else port
            for key, port in ports.items()
            if not isinstance(port, hl.Func) or key in arguments.given
        }
        with self._patches.listening(False):
            version = self._watcher.uncalled_version(pipeline, generator.target())
            slots = {key: version.slot_of(mirror, each) for key, each in sources.items()}
            arguments.bind({key: slot for key, slot in slots.items() if slot})
            self._watcher.add(version, arguments)

    def _on_build(self, original: Hook, generator: HalideObject) -> HalideObject:
        pipeline, self._built = original(generator), generator
        if isinstance(twin := self.mirror.pipeline_of(pipeline), ours.Pipeline):
            twin._name = generator._get_name()
            params = {name: getattr(generator, name) for name in generator._gp_dict}
            twin._functions[0].generator_params = param_texts(
                {k: our_type(v) if isinstance(v, self._hl.Type) else v for k, v in params.items()}
            )
        return pipeline

    def _on_create_callable(self, original: Hook, *args: object, **named: object) -> object:
        self._built = None
        name = next((each for each in (*args, *named.values()) if isinstance(each, str)), "")
        with phases.compiling(build := CallableBuild(), name):
            made, generator = original(*args, **named), self._built
        if generator is not None:  # else it is one of C++
            with self._patches.listening(False):
                inputs = [each.name() for each in generator._input_parameters.values()]
                pipeline, target = generator._pipeline, generator.target()
                self._watcher.note_callable(made, pipeline, target, inputs, build)
        return made


def _on_main(original: Hook) -> None:
    """With no `-g NAME` it would fail, where the profile runs each generator."""
    if line := command_line.parse(sys.argv[1:]):
        original()
        command_line.given.extend([line] * bool(line.generator))


def _registration(kind: HalideObject) -> Registration:
    """Halide registers a subclass of the script's class, and for an alias a subclass of that."""
    params = getattr(kind, "_halide_alias_generator_params", {})
    declared = kind.__base__ if params else kind
    module = sys.modules.get(declared.__bases__[0].__module__)
    return Registration(declared, params, vars(module) if module else {})
