"""Has Halide write the files that a program asks for, from a pipeline of our language."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ..base.errors import HalideError
from .process import HalideJob
from .recipes import HalideObject

Estimate = tuple[tuple[int, int] | None, ...]  # the (min, extent) of each dimension that has one


class LibraryInput(NamedTuple):
    """A Param, an ImageParam, or a Buffer that a definition reads."""

    variable: str  # in the text; empty where the pipeline does not use it
    name: str
    type: tuple[int, int]  # Halide's type code, and the bits
    dimensions: int | None  # None: a scalar
    data: np.ndarray | None = None  # of a Buffer, with its axes reversed
    mins: tuple[int, ...] = ()


class Made(NamedTuple):
    """A value of Halide's, as `hl.KIND(text)` or, for an enum, `hl.KIND.TEXT`."""

    kind: str
    text: str


class TheArguments:
    """Stands for the list of the function's arguments."""


@dataclass(frozen=True)
class Library:
    """One function: a pipeline as Halide's Python, with the program's own arguments."""

    text: str  # uses the inputs' variables, and leaves its result in `pipeline`
    inputs: tuple[LibraryInput, ...]
    listed: int  # the first so many inputs are the function's arguments, in its order
    estimates: Mapping[str, Estimate | float]  # by the variable of an input or a Func

    def build(self, hl: ModuleType) -> tuple[HalideObject, list[HalideObject]]:
        inputs = [_make(hl, each) for each in self.inputs]
        made: dict[str, HalideObject] = {"hl": hl}
        for described, each in zip(self.inputs, inputs, strict=True):
            made[described.variable] = each if described.data is None else _Reader(hl, each)
        exec(compile(self.text, "<pipeline>", "exec"), made)
        for variable, estimate in self.estimates.items():
            _set_estimate(hl, made[variable], estimate)
        return made["pipeline"], inputs[: self.listed]


class HalideFunction(NamedTuple):
    """An object with `NAME`, `NAME_argv` and `NAME_metadata`, which needs Halide's runtime."""

    name: str
    object_code: bytes
    target: str
    feature_mask: tuple[int, ...]  # for `halide_can_use_target_features`


def compile_function(hl: ModuleType, library: Library, name: str, target: str) -> HalideFunction:
    """A job for Halide's process."""
    pipeline, inputs = library.build(hl)
    asked = hl.Target(target)
    with tempfile.TemporaryDirectory() as folder:
        path, bare = Path(folder, "function.o"), asked.with_feature(hl.TargetFeature.NoRuntime)
        pipeline.compile_to_object(str(path), [hl.Argument(each) for each in inputs], name, bare)
        object_code = path.read_bytes()
    features = [each for key, each in hl.TargetFeature.__members__.items() if key != "FeatureEnd"]
    mask = sum({1 << int(each) for each in features if asked.has_feature(each)})
    words = range(int(hl.TargetFeature.FeatureEnd) // 64 + 1)
    masks = tuple(mask >> 64 * word & (1 << 64) - 1 for word in words)
    return HalideFunction(name, object_code, asked.to_string(), masks)


def call_method(
    library: Library | None, calls: Sequence[tuple[str, tuple[object, ...], dict[str, object]]]
) -> None:
    """Makes each call on the result of the one before. The first is on the pipeline, or on `hl`."""
    _run(_call_method, library, calls)


def run_main(words: Sequence[str], name: str, libraries: Sequence[tuple[str, Library]]) -> None:
    """Runs Halide's own command line. The generator has a Library for each target."""
    _run(_run_main, words, name, libraries)


def _run(function: HalideObject, *arguments: object) -> None:
    with HalideJob(function, *arguments) as job:
        try:
            job.result()
        finally:
            sys.stderr.write(job.printed())


def _call_method(
    hl: ModuleType,
    library: Library | None,
    calls: Sequence[tuple[str, tuple[object, ...], dict[str, object]]],
) -> None:
    subject, inputs = library.build(hl) if library else (hl, [])

    def halides(value: object) -> HalideObject:
        if isinstance(value, TheArguments):
            return [hl.Argument(each) for each in inputs]
        if isinstance(value, Made):
            kind = getattr(hl, value.kind)
            return kind(value.text) if kind is hl.Target else getattr(kind, value.text)
        if isinstance(value, dict):
            return {halides(key): halides(each) for key, each in value.items()}
        return list(map(halides, value)) if isinstance(value, list) else value

    for method, args, named in calls:
        try:
            subject = getattr(subject, method)(*map(halides, args), **halides(named))
        except TypeError as error:
            raise HalideError(str(error).partition("\nInvoked with")[0].strip()) from None


def _run_main(
    hl: ModuleType, words: Sequence[str], name: str, libraries: Sequence[tuple[str, Library]]
) -> None:
    def create(_name: str, context: HalideObject) -> _Generator:
        """Halide adds and drops features, such as `no_runtime`, so the nearest target is meant."""
        wanted = set(context.target().to_string().split("-"))

        def distance(choice: tuple[str, Library]) -> int:
            return len(wanted ^ set(hl.Target(choice[0]).to_string().split("-")))

        return _Generator(hl, name, context, min(libraries, key=distance)[1])

    # Halide has no public way to register such a generator.
    vars(hl).update(
        _get_python_generator_names=lambda: [name] * bool(libraries),
        _create_python_generator=create,
    )
    sys.argv = list(words)
    try:
        hl.main()
    except RuntimeError:
        raise HalideError("Halide's generator failed, for the reason that it printed") from None


class _Generator:
    """What Halide's command line asks of a Python generator, for one that is already built."""

    def __init__(self, hl: ModuleType, name: str, context: HalideObject, library: Library) -> None:
        self._hl, self._name, self._context = hl, name, context
        self._pipeline, inputs = library.build(hl)
        self._inputs = {each.name(): each.parameter() for each in inputs}
        self._outputs = {each.name().partition("$")[0]: each for each in self._pipeline.outputs()}

    def _get_arginfos(self) -> list[HalideObject]:
        helpers = self._hl._generator_helpers
        info, direction, kind = helpers.ArgInfo, helpers.ArgInfoDirection, helpers.ArgInfoKind
        return [
            info(
                name,
                direction.Input,
                kind.Buffer if p.is_buffer() else kind.Scalar,
                [p.type()],
                p.dimensions(),
            )
            for name, p in self._inputs.items()
        ] + [
            info(name, direction.Output, kind.Buffer, func.types(), func.dimensions())
            for name, func in self._outputs.items()
        ]

    def _get_name(self) -> str:
        return self._name

    def context(self) -> HalideObject:
        return self._context

    def allow_out_of_order_inputs_and_outputs(self) -> bool:
        return True

    def _set_generatorparam_value(self, name: str, value: object) -> None:
        """The pipeline was built with them."""

    def _build_pipeline(self) -> HalideObject:
        return self._pipeline

    def _get_input_parameter(self, name: str) -> HalideObject:
        return self._inputs[name]

    def _get_output_func(self, name: str) -> HalideObject:
        return self._outputs[name]


class _Reader:
    """A Buffer, which gives an Expr even where all coordinates are numbers."""

    def __init__(self, hl: ModuleType, buffer: HalideObject) -> None:
        self._hl, self._buffer, self.dim = hl, buffer, buffer.dim

    def __getitem__(self, at: HalideObject) -> HalideObject:
        coordinates = list(at) if isinstance(at, tuple | list) else [at]
        if not coordinates:
            return self._hl.Func(self._buffer)[()]
        return self._buffer[[self._hl.cast(self._hl.Int(32), each) for each in coordinates]]


def _make(hl: ModuleType, described: LibraryInput) -> HalideObject:
    type = hl.Type(hl.TypeCode(described.type[0]), described.type[1], 1)
    if described.dimensions is None:
        return hl.Param(type, described.name)
    if described.data is None:
        return hl.ImageParam(type, described.dimensions, described.name)
    buffer = hl.Buffer(np.require(described.data, requirements=["C", "W"]), described.name)
    if described.mins:
        buffer.set_min(list(described.mins))
    return buffer


def _set_estimate(hl: ModuleType, subject: HalideObject, estimate: Estimate | float) -> None:
    if not isinstance(estimate, tuple):
        subject.set_estimate(estimate)
        return
    for dimension, bounds in enumerate(estimate):
        if bounds and isinstance(subject, hl.Func):
            subject.set_estimate(subject.args()[dimension], *bounds)
        elif bounds:
            subject.dim(dimension).set_estimate(*bounds)
