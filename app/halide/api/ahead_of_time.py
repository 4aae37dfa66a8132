"""`compile_to_file` and the like. The installed Halide writes the files, from an export."""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from ...base.errors import LanescopeError
from ...engine import interception
from ...engine.ir.pipeline import Image, Parameter
from ...engine.ir.types import BF16
from ...engine.runtime.opencl import GPU_FEATURES
from ...export.library import LibraryText
from ...export.measured import Measured
from ...libhalide import ahead_of_time
from ...libhalide.ahead_of_time import Estimate, Library, LibraryInput, Made, TheArguments
from ..buffers.arguments import Argument
from ..buffers.slots import BufferSlot, ScalarSlot
from ..expressions.datatypes import public_type
from ..expressions.diagnostics import mistake, not_implemented
from ..expressions.enums import OutputFileType, TargetArch
from ..expressions.target import Target, get_host_target, get_target_from_environment
from ..pipelines.compiled import CompiledPipeline, runs_here
from ..pipelines.declarations import declare
from ..pipelines.estimates import estimate_of

if TYPE_CHECKING:
    from .pipeline import Pipeline

Step = tuple[str, tuple[object, ...], dict[str, object]]  # a method of Halide's, and its arguments

# What a script has compiled during a profile, as it would run here. Its estimates are profiled.
compiled_pipelines: dict[CompiledPipeline, None] = {}
writes_files = True  # not in a run that only checks an edit of the script


class Module:
    """What `compile_to_module` gives. Halide compiles it when files are asked for."""

    def __init__(self, *args: object, **named: object) -> None:
        raise not_implemented("a Module that is not from compile_to_module")

    _compile: Callable[[Step], None]

    def compile(self, outputs: Mapping[OutputFileType, str]) -> None:
        self._compile(_step("compile", [outputs], {}))


def write(
    pipeline: Pipeline, method: str, args: Sequence[object], named: dict[str, object]
) -> object:
    """Does what that method of Halide's Pipeline does."""
    args, place = list(args), int(method != "compile_to_module")
    if len(args) > place:
        listed, args[place] = args[place], TheArguments()
    elif "arguments" in named:
        listed, named["arguments"] = named["arguments"], TheArguments()
    else:
        raise TypeError(f"{method}() needs the list of the function's arguments")
    if not isinstance(listed, Sequence):
        raise TypeError(f"{method}() takes a list of Params, ImageParams and Buffers")
    targets = _targets_in([*args, *named.values()])
    if not targets:
        targets = [named.setdefault("target", get_target_from_environment())]  # type: ignore[list-item]
    note_for_profile(pipeline, targets)
    compiled = [pipeline._compile(_settled(each)) for each in targets]
    slots = [slot for each in listed if (slot := Argument(each)._slot)]
    words = [each for each in (*args, *named.values()) if isinstance(each, str)]
    name = os.path.basename(words[-1]) if words else ""
    declare(name, compiled[0], slots, targets=[*map(spelled, targets)])
    first, *others = (library_of(each, listed) for each in compiled)
    if any(other.text != first.text for other in others):
        raise not_implemented("several targets for a pipeline that asks which target it is for")
    call = _step(method, args, named)

    def finish(*more: Step) -> None:
        through_halide(ahead_of_time.call_method, first, [call, *more])

    if method != "compile_to_module":
        finish()
        return None
    module = object.__new__(Module)
    module._compile = finish
    return module


def compile_standalone_runtime(*args: object, **named: object) -> None:
    """Has the installed Halide write its runtime."""
    if len(args) + len(named) != 2:
        raise TypeError("compile_standalone_runtime() takes the file or files, and a Target")
    through_halide(
        ahead_of_time.call_method, None, [_step("compile_standalone_runtime", args, named)]
    )


def note_for_profile(pipeline: Pipeline, targets: Sequence[Target]) -> None:
    if interception.active is not None:
        with contextlib.suppress(LanescopeError):  # such as a schedule for a DSP
            compiled_pipelines[pipeline._compile(target_to_profile(targets))] = None


def target_to_profile(targets: Sequence[Target]) -> Target:
    """The first that this machine can run, or else this machine with the first one's GPU."""
    from ...engine.runtime.isa import isa_for  # loads LLVM

    def with_words(target: Target, words: frozenset[str]) -> Target:
        return Target("-".join([spelled(target), *sorted(words)]))

    for target in map(_settled, targets):
        with contextlib.suppress(LanescopeError):
            if runs_here(target) and isa_for(target._tokens()):
                return with_words(target, interception.target_features())
    gpu = targets[0]._tokens() & GPU_FEATURES
    return with_words(get_host_target(), gpu | interception.target_features())


def spelled(target: Target) -> str:
    """Halide tells CPUs apart more finely than we do, so it gets to see `host` as that word."""
    words = _settled(target)._tokens()
    if "host" not in words:
        return target.to_string()
    return "-".join(["host", *sorted(words - get_host_target()._tokens())])


def library_of(compiled: CompiledPipeline, arguments: Sequence[object]) -> Library:
    snapshot, pipeline = compiled.snapshot, compiled.snapshot.definition
    shapes = ((),) * len(pipeline.images)
    text = LibraryText(Measured(pipeline, shapes, (0,) * len(pipeline.params)))
    used: dict[BufferSlot | ScalarSlot, Image | Parameter] = {}
    used.update((slot, snapshot.images[slot]) for slot in snapshot.inputs)
    used.update(snapshot.scalars.items())
    by_name = {slot.name: slot for slot in used}  # Halide matches arguments by name
    listed = [Argument(each)._slot for each in arguments]
    slots = [slot if slot in used else by_name.get(slot.name, slot) for slot in listed if slot]
    inputs = dict.fromkeys([*slots, *used])
    if any(slot.type is BF16 for slot in (*inputs, *snapshot.results)):
        raise not_implemented("ahead-of-time output with arguments of BFloat(16)")

    estimates: dict[str, Estimate | float] = {}
    for slot, thing in used.items():
        if isinstance(slot, ScalarSlot):
            if slot.estimate is not None:
                estimates[text.variable(thing)] = slot.estimate.value
        elif not slot.is_embedded:
            estimates[text.variable(thing)] = tuple(estimate_of(slot))
    for function, func in snapshot.funcs.items():
        for slot in function.output_slots[:1]:
            estimates[text.variable(func)] = tuple(estimate_of(slot))
    described = (_input(slot, text.variable(used[slot]) if slot in used else "") for slot in inputs)
    return Library("\n".join(text.write().body), tuple(described), len(slots), estimates)


def through_halide(job: Callable[..., None], *arguments: object) -> None:
    """Puts its error at the script's line."""
    try:
        if writes_files:
            job(*arguments)
    except LanescopeError as error:
        raise mistake(f"the files were not written: {error.cause}", error.remedy) from None


def _input(slot: BufferSlot | ScalarSlot, variable: str) -> LibraryInput:
    type = int(public_type(slot.type).code()), slot.type.bits
    if isinstance(slot, ScalarSlot):
        return LibraryInput(variable, slot.name, type, None)
    if not slot.is_embedded or slot.buffer is None:
        return LibraryInput(variable, slot.name, type, slot.dimensions)
    slot.buffer.copy_to_host()
    array = slot.buffer._held
    mins = tuple(dim.min for dim in array.shape)
    return LibraryInput(variable, slot.name, type, slot.dimensions, array.data, mins)


def _settled(target: Target) -> Target:
    return get_target_from_environment() if target.arch is TargetArch.ArchUnknown else target


def _targets_in(values: Sequence[object]) -> list[Target]:
    flat = (each for v in values for each in (v if isinstance(v, list | tuple) else [v]))
    return [each for each in flat if isinstance(each, Target)]


def _step(method: str, args: Sequence[object], named: Mapping[str, object]) -> Step:
    return method, tuple(map(_portable, args)), {k: _portable(v) for k, v in named.items()}


def _portable(value: object) -> object:
    if isinstance(value, Target):
        return Made("Target", spelled(_settled(value)))
    if isinstance(value, enum.Enum):
        return Made(type(value).__name__, value.name)
    if isinstance(value, Mapping):
        return {_portable(key): _portable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_portable, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
