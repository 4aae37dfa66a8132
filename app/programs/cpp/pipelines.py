"""A pipeline that Halide has compiled in the program, from which its Calls are made."""

from __future__ import annotations

import contextlib
import ctypes
import io
import struct
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from ... import halide as hl
from ...base.errors import HalideError, LanescopeError
from ...base.source import Span
from ...engine.ir.pipeline import Scalar
from ...engine.ir.types import BF16, Type
from ...engine.runtime.arrays import HostArray
from ...halide.api.ahead_of_time import target_to_profile
from ...halide.buffers.slots import BufferSlot, ScalarSlot
from ...halide.expressions.locations import attributed_to
from ...halide.generators.arguments import GeneratorArguments
from ...halide.pipelines.compiled import CompiledPipeline
from ...halide.pipelines.declarations import are_declarations_noted, declare
from ...libhalide.recipes import Externs, Input, Serialized
from ...profiler.calls import Call, Signature
from .connection import Connection
from .expressions import is_builtin, type_of
from .importer import Importer
from .locator import Locator
from .messages import Called, PipelineDump
from .naming import CppNames
from .remote_buffers import RemoteBuffers

# They say how the program reaches the code or is told about it, not what it computes.
_INCIDENTAL = ("user_context", "profile", "profile_by_timer", "no_runtime")


class CppPipeline:
    """Made while the program waits. It is imported only when a call needs that."""

    def __init__(
        self,
        dump: PipelineDump,
        connection: Connection,
        locator: Locator,
        library: Callable[[frozenset[str]], bytes],
    ) -> None:
        """`library` builds a shared library with some of the program's functions."""
        self.dump, self._locator, self._library = dump, locator, library
        self.is_jit = "jit" in dump.target.split("-")
        self._serialized = zlib.compress(connection.read(dump.serialized), 1)
        self._serialized_settings = connection.read(dump.serialized_settings)
        self._embedded: dict[str, HostArray] = {}
        for each in dump.inputs:
            if each.embedded and not (each.embedded.is_passed and self.is_jit):
                remote = RemoteBuffers([type_of(each.type)], [each.embedded.buffer])
                remote.fetch(connection)
                self._embedded[each.name] = remote.arrays[0]
        self.refusal = ""
        if are_declarations_noted() and not self.is_jit:
            self._declare()

    def _declare(self) -> None:
        if self._compiled is None:
            return
        dump, slots = self.dump, self._importer.slots
        with attributed_to(self._locator.start):
            inputs = [
                slots.get(name)
                or (
                    ScalarSlot(type_of(type), name)
                    if dimensions is None
                    else BufferSlot(type_of(type), dimensions, name)
                )
                for name, type, dimensions in dump.arguments
            ]
        declare(dump.name, self._compiled, inputs, targets=[dump.target], buffers=self._embedded)

    @cached_property
    def _importer(self) -> Importer:
        return Importer(self.dump, self._locator, self._names)

    @cached_property
    def _names(self) -> CppNames:
        return CppNames(self.dump, self._locator)

    @cached_property
    def name(self) -> str:
        """A Generator's or an exported function's own, or else that of the first output."""
        output = self.dump.outputs[0]
        is_default = self.dump.name in (output, output.replace("$", "_"))
        return self._names.func(output) if is_default else self.dump.name

    @cached_property
    def _target(self) -> str:
        text = "-".join(word for word in self.dump.target.split("-") if word not in _INCIDENTAL)
        if self.is_jit or not hl.Target.validate_target_string(text):
            return text
        chosen = target_to_profile([hl.Target(text)])
        if chosen == hl.Target(text):
            return text
        print(f"{self.name}: it is compiled for {text}, and profiled for host.", file=sys.stderr)
        return chosen.to_string()

    @cached_property
    def _compiled(self) -> CompiledPipeline | None:
        importer = self._importer
        try:  # Halide has already printed its warnings
            with contextlib.redirect_stdout(io.StringIO()), attributed_to(self._locator.start):
                pipeline = importer.build()
                pipeline._name = self.name
                return pipeline._compile(_language_target(self._target))
        except HalideError as error:
            is_located = error.span not in (None, self._locator.start)
            self.refusal = f"{error.cause} ({error.span})" if is_located else error.cause
        except (TypeError, ValueError) as error:  # a form that Halide's Python lacks too
            self.refusal = str(error)
        return None

    @cached_property
    def _slots(self) -> tuple[list[BufferSlot], list[ScalarSlot]]:
        """In the order of a Call's arrays, and of its values."""
        if compiled := self._compiled:
            return compiled.slots, compiled.scalars
        slots = self._importer.slots.values()
        return (
            [slot for slot in slots if isinstance(slot, BufferSlot)],
            [slot for slot in slots if isinstance(slot, ScalarSlot)],
        )

    @cached_property
    def _halide_names(self) -> dict[object, str]:
        return {slot: name for name, slot in self._importer.slots.items()}

    @cached_property
    def _recipe(self) -> Serialized | None:
        """None where Halide is to be handed our own form of the pipeline."""
        dumped = {each.name: each for each in self.dump.inputs}
        names = [self._halide_names[slot] for slots in self._slots for slot in slots]
        inputs = [dumped[name] for name in names if name in dumped]
        if len(inputs) < len(dumped) or not self.dump.serialized.size:
            return None
        importer, copies = self._importer, self._compiled.snapshot.funcs if self._compiled else {}
        funcs = {each.name: self._names.func(each.name) for each in self.dump.funcs}
        funcs |= {name: copies[f].name for name, f in importer.funcs.items() if f in copies}
        return Serialized(
            self._target,
            self._serialized,
            tuple(Input(each.name, *each.type[:2], each.dimensions) for each in inputs),
            self._serialized_settings,
            self.dump.settings,
            tuple(funcs.items()),
            tuple((theirs, ours) for theirs, ours in importer.loops.items() if theirs != ours),
            () if self._compiled else tuple(self._definitions(funcs)),
            self._externs(),
        )

    def _definitions(self, names: dict[str, str]) -> Iterator[tuple[str, tuple[Span, ...]]]:
        for func in self.dump.funcs:
            declared = self._importer.declared_at(func.name)
            spans = [self._locator.expression(each.site) or declared for each in func.stages]
            yield names[func.name], tuple(spans or [declared])

    def _externs(self) -> Externs | None:
        stages = (stage for func in self.dump.funcs for stage in func.stages)
        names = {n.name for stage in stages for n in stage.body.nodes if n.kind == "Extern"}
        names |= {func.extern_function for func in self.dump.funcs if func.extern_function}
        system = ctypes.CDLL("libm.so.6")
        own = frozenset(
            name
            for name in names
            if not (is_builtin(name) or name.startswith("halide_") or hasattr(system, name))
        )
        return Externs(self._library(own)) if own else None

    def call(self, called: Called, connection: Connection) -> tuple[Call, Callable[[], None]]:
        """The call that the program is about to make, and what copies the parts that it reads."""
        buffers, scalars = self._slots
        given = dict(called.inputs)
        given |= zip((each.name for each in self.dump.results), called.outputs, strict=True)
        names = [self._halide_names[slot] for slot in buffers]
        passed = {name: slot for name, slot in zip(names, buffers, strict=True) if name in given}
        remote = RemoteBuffers([slot.type for slot in passed.values()], [given[n] for n in passed])
        by_name = self._embedded | dict(zip(passed, remote.arrays, strict=True))
        arrays = [by_name[name] for name in names]
        bits = dict(called.scalars)
        values = [_scalar(slot.type, bits.get(self._halide_names[slot], 0)) for slot in scalars]
        if self._compiled and self._compiled.snapshot.elements:
            remote.fetch(connection)
            return self._call(arrays, values), lambda: None
        call = self._call(arrays, values)

        def fetch() -> None:
            parts = dict(zip(names, call.parts(), strict=True))
            remote.fetch(connection, [parts[name] for name in passed])

        return call, fetch

    def can_be_estimated(self) -> bool:
        return all(each.name in self._embedded for each in self.dump.inputs if each.embedded)

    def estimated_call(
        self, arguments: GeneratorArguments, ports: Sequence[tuple[str, str]] = ()
    ) -> Call:
        """`ports` pair the names that `arguments` uses with Halide's."""
        slots = self._importer.slots
        with attributed_to(self._locator.start):
            for name, array in self._embedded.items():
                if isinstance(slot := slots[name], BufferSlot):
                    slot.buffer = hl.Buffer._of(array)
            keys = {name: key for key, name in ports}
            arguments.bind({keys.get(name, name): slot for name, slot in slots.items()})
            if self._compiled:
                buffers = arguments.buffers_for(self._compiled)
            else:
                buffers = arguments.guessed_buffers(self._slots[0])
        return self._call([each._held for each in buffers], [each.value for each in self._slots[1]])

    def _call(self, arrays: list[HostArray], values: list[Scalar]) -> Call:
        if compiled := self._compiled:
            values = compiled.completed(values, lambda: [*map(hl.Buffer._of, arrays)])
            call = Call(compiled.launcher, arrays, values)
            return call.with_recipe(self._recipe) if self._recipe else call
        if self._recipe is None:
            raise LanescopeError(f"{self.name} cannot be profiled: {self.refusal}")
        buffers, scalars = self._slots
        signature = Signature(
            self.name,
            tuple(slot.label for slot in buffers if not slot.is_output),
            tuple(slot.label for slot in buffers if slot.is_output),
            tuple(slot.label for slot in scalars),
        )
        return Call.refused(self.refusal, signature, self._recipe, arrays, values)


def _language_target(text: str) -> hl.Target:
    """Halide spells "host" out, and our compiler then uses less than this CPU has."""
    host, words = set(hl.get_host_target().to_string().split("-")), text.split("-")
    if host <= set(words):
        return hl.Target("-".join(["host", *(word for word in words if word not in host)]))
    return hl.Target(text)


def _scalar(type: Type, bits: int) -> Scalar:
    if type is BF16:
        return struct.unpack("f", struct.pack("I", bits << 16))[0]
    if type.is_float:
        code = {16: "e", 32: "f", 64: "d"}[type.bits]
        return struct.unpack(code, bits.to_bytes(type.bytes, sys.byteorder))[0]
    return bool(bits) if type.is_bool else type.wrap(bits)
