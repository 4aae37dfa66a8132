"""Lists what a script's generators take, from their classes alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from ...base.generator_settings import GeneratorSetting, SettingsByGenerator, port_setting
from .fields import GeneratorParam, InputScalar, OutputScalar, fields_of
from .generator import Registration
from .run import chosen_generators

_TYPE_NAMES = {"str": "string"}


def settings_in(
    registered: Mapping[str, Registration],
    namespace: Mapping[str, object],
    settings_of: Callable[[Registration], Iterator[GeneratorSetting]],
) -> SettingsByGenerator:
    """Of the script's generators and their aliases."""
    own = {registered[name].generator for name in chosen_generators(registered, namespace, None)}
    return {
        name: list(settings_of(each)) for name, each in registered.items() if each.generator in own
    }


def declared_settings(found: Registration) -> Iterator[GeneratorSetting]:
    for name, field in fields_of(found.generator).items():
        if isinstance(field, GeneratorParam):
            yield param_setting(name, field._default, found.params)
        else:
            is_scalar = isinstance(field, InputScalar | OutputScalar)
            yield port_setting(name, field._is_input, is_scalar, field._types, field._dimensions)


def param_setting(name: str, default: object, of_alias: Mapping[str, object]) -> GeneratorSetting:
    kind, text = type(default).__name__, str(of_alias.get(name, default))
    text = text.lower() if kind == "bool" else text
    return GeneratorSetting(name, "parameter", _TYPE_NAMES.get(kind, kind), text)
