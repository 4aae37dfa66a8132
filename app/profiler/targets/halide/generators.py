"""Calls one of Halide's Python generators with arguments that Lanescope has made for it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....engine.runtime.arrays import HostArray
from ...calls import Call

_TRUTH = {"true": True, "false": False}


def registry(hl: Any) -> dict[str, type]:
    """Halide has no public way to list its generators, or to forget them."""
    return hl._generator_helpers._python_generators


def call_generator(hl: Any, call: Call, given: Mapping[str, str]) -> None:
    """`call` is what our own language made of the generator; `given` is its NAME=VALUE pairs."""
    pipeline, kind = call.pipeline, registry(hl)[call.pipeline.name]
    buffers = [_wrapped(hl, array) for array in call.arrays]
    known: dict[str, Any] = {i.name: b for i, b in zip(pipeline.inputs, buffers, strict=False)}
    known |= {param.name: value for param, value in zip(pipeline.params, call.values, strict=True)}
    settings = {key.partition(".")[2]: text for key, text in given.items() if _is_setting(key)}
    autoscheduler = hl.AutoschedulerParams(settings.pop("", ""), settings)
    with hl.GeneratorContext(hl.get_jit_target_from_environment(), autoscheduler):
        fields = {key for key in given if isinstance(getattr(kind, key, None), hl.GeneratorParam)}
        params: dict[str, Any] = {
            key: _TRUTH.get(text.lower(), text)
            for key, text in given.items()
            if key in fields or key.endswith((".type", ".dim"))
        }
        for name, buffer in known.items():
            if isinstance(port := getattr(kind, name, None), hl.InputBuffer):
                types, dimensions = port._get_types_and_dimensions()
                if not types:
                    params[f"{name}.type"] = buffer.type()
                if dimensions < 0:
                    params[f"{name}.dim"] = buffer.dimensions()
        generator = kind(params)
        made = generator._build_pipeline()
    if generator.using_autoscheduler():
        name = generator.autoscheduler().name.lower()
        for plugin in Path(hl.install_dir()).glob(f"lib*/libautoschedule_{name}.so"):
            hl.load_plugin(str(plugin))
        made.apply_autoscheduler(generator.target(), generator.autoscheduler())
    ports = [port for port in generator._get_arginfos() if port.dir == hl.ArgInfoDirection.Input]
    function = made.compile_to_callable(
        [getattr(generator, port.name) for port in ports], generator.target()
    )
    inputs = [known[port.name] if port.name in known else _unused(hl, port) for port in ports]
    function(*inputs, *buffers[len(pipeline.inputs) :])


def _is_setting(key: str) -> bool:
    return key.partition(".")[0] == "autoscheduler"


def _wrapped(hl: Any, array: HostArray) -> Any:
    buffer = hl.Buffer(array.data.view("Q") if array.data.dtype == "uint64" else array.data)
    if array.shape:
        buffer.set_min([dim.min for dim in array.shape])
    return buffer


def _unused(hl: Any, port: Any) -> Any:
    is_scalar = port.kind == hl.ArgInfoKind.Scalar
    return 0 if is_scalar else hl.Buffer(port.types[0], [1] * port.dimensions)
