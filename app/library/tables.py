"""The C that is particular to a library: its three functions, and the tables of library.h."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from numpy.lib.array_utils import byte_bounds

from ..engine.codegen.llvm import LlvmModule
from ..engine.ir.expr import Expr, Op
from ..engine.ir.pipeline import Shape
from ..engine.ir.program import Message
from ..engine.ir.types import Type
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.frames import bits_of
from ..halide.buffers.slots import BufferSlot, ScalarSlot
from ..halide.expressions import nodes
from ..libhalide.ahead_of_time import HalideFunction
from ..profiler.memory import blocks_of
from .header import prototype
from .interface import Argument, Interface
from .runtime import dispatch_symbol
from .targets import Level
from .variants import Variant, describe

# Older C compilers cannot ask for these. Every CPU with the rest of their level has them.
_IMPLIED = frozenset({"f16c", "lzcnt", "neon"})
_ARM_HWCAPS = {"dotprod": 20, "fullfp16": 10, "rdm": 12}  # their bits


class CompiledVariant(NamedTuple):
    variant: Variant
    symbol: str
    module: LlvmModule
    object_code: bytes


class LevelCode(NamedTuple):
    level: Level
    general: HalideFunction | None
    variants: list[CompiledVariant]


def constant_file(place: int) -> str:
    return f"constant{place}.bin"


def constant_bytes(array: HostArray) -> tuple[bytes, int]:
    """All that it spans, and the offset in that of its host pointer."""
    low, high = byte_bounds(array.data) if array.data.size else (array.address,) * 2
    return ctypes.string_at(low, high - low), array.address - low


def tables_text(interface: Interface, name: str, target: str, levels: Sequence[LevelCode]) -> str:
    return _Tables(interface).write(name, target, levels)


class _Tables:
    def __init__(self, interface: Interface) -> None:
        self._interface, self._pipeline = interface, interface.pipeline
        self._lines = ['#include "library.h"']

    def write(self, name: str, target: str, levels: Sequence[LevelCode]) -> str:
        interface, pipeline = self._interface, self._pipeline
        variants = (each.variant for code in levels for each in code.variants)
        shapes = "\n".join(
            dict.fromkeys(describe(interface, v.case, v.fixed, True) for v in variants)
        )
        buffers = []
        for image in pipeline.images:
            place = interface.place_of(image)
            each = interface.arguments[place]
            fields = place, each.is_output, image.dimensions, image.host_alignment
            buffers.append(_braces(_string(each.name), *fields, _braces(*each.type, 1)))
        library = _braces(
            _string(name),
            _string(shapes),
            self._array("struct Buffer", buffers),
            self._array("struct Level", [self._level(c, c is levels[-1]) for c in levels]),
            *(len(buffers), len(pipeline.params), len(levels), interface.has_context, 0),
        )
        arguments = [self._metadata(each) for each in interface.public]
        listed = self._array("struct halide_filter_argument_t", arguments)
        metadata = _braces(1, len(arguments), listed, _string(target), _string(name))
        inner = [
            self._constant(place, each)
            if each.constant
            else f"args[{interface.public.index(each)}]"
            for place, each in enumerate(interface.arguments)
        ]
        words = [f"_{n}" for n in range(len(interface.public))]
        outer = [f"{'&' * (e.dimensions is None)}_{n}" for n, e in enumerate(interface.public)]
        self._lines += [
            f"static struct Library lanescope_library = {library};",
            f"static const struct halide_filter_metadata_t lanescope_metadata = {metadata};",
            f"const struct halide_filter_metadata_t *{name}_metadata(void)"
            " { return &lanescope_metadata; }",
            f"int {name}_argv(void **args) {{ void *all[] = {_braces(*inner)};"
            f" return {dispatch_symbol()}(&lanescope_library, all); }}",
            f"{prototype(interface, name, words)} {{ void *args[] = {_braces(*outer)};"
            f" return {name}_argv(args); }}",
        ]
        return "\n".join([*self._lines, ""])

    def _fresh(self) -> str:
        return f"lanescope_{len(self._lines)}"

    def _array(self, type: str, items: Iterable[str], qualifier: str = "const") -> str:
        if not (items := list(items)):
            return "NULL"
        name = self._fresh()
        self._lines.append(f"static {type} {qualifier} {name}[] = {_braces(*items)};")
        return name

    def _dimensions(self, shape: Shape, qualifier: str = "const") -> str:
        return self._array("halide_dimension_t", [_braces(*dim, 0) for dim in shape], qualifier)

    def _constant(self, place: int, argument: Argument) -> str:
        assert argument.constant
        shape, offset = argument.constant.shape, constant_bytes(argument.constant)[1]
        dimensions, name = self._dimensions(shape, ""), self._fresh()
        data = f'.pushsection .rodata\n.balign 128\n{name}_data:\n.incbin "{constant_file(place)}"'
        fields = f"{name}_data + {offset}", 0, _braces(*argument.type, 1), len(shape), dimensions
        self._lines += [
            f"__asm__({_string(data + chr(10) + '.popsection')});",
            f'extern uint8_t {name}_data[] __attribute__((visibility("hidden")));',
            f"static halide_buffer_t {name} = {_braces(0, 'NULL', *fields, 'NULL')};",
        ]
        return f"&{name}"

    def _level(self, code: LevelCode, is_last: bool) -> str:
        features, general = code.level.isa.features - _IMPLIED, "NULL"
        if code.level.machine == "aarch64":
            start = "unsigned long getauxval(unsigned long), has = getauxval(16);"  # AT_HWCAP
            tests = [f"(has >> {_ARM_HWCAPS[each]} & 1)" for each in sorted(features)]
        else:
            start = "__builtin_cpu_init();"
            tests = [f'__builtin_cpu_supports("{each}")' for each in sorted(features)]
        if code.general:
            general = f"{code.general.name}_argv"
            self._lines.append(f"int {general}(void **);")
        if code.general and not is_last:  # the last takes what is left, as under Halide
            mask = code.general.feature_mask
            self._lines.append("int halide_can_use_target_features(int, const uint64_t *);")
            words = self._array("uint64_t", [f"{word}u" for word in mask])
            tests.append(f"halide_can_use_target_features({len(mask)}, {words})")
        name, test = self._fresh(), " && ".join(tests) or "1"
        self._lines.append(f"static int {name}(void) {{ {start} return {test}; }}")
        variants = self._array("struct Variant", [self._variant(each) for each in code.variants])
        return _braces(name, general, variants, len(code.variants))

    def _variant(self, compiled: CompiledVariant) -> str:
        variant, module, interface = compiled.variant, compiled.module, self._interface
        case, layouts, values = variant.case, [], []
        arrays = case.call.arrays
        blocks = blocks_of([arrays[index] for index in case.order])
        places = {n: (b, v.offset) for b, each in enumerate(blocks) for n, v in each.views.items()}
        for n, (image, shape) in enumerate(zip(self._pipeline.images, case.shapes, strict=True)):
            reaches = [max(dim.extent - 1, 0) * dim.stride * image.type.bytes for dim in shape]
            low = sum(min(each, 0) for each in reaches)
            high = sum(max(each, 0) for each in reaches) + image.type.bytes
            layouts.append(_braces(self._dimensions(shape), low, high, *places[n]))
        sources = {each.param: each.image for each in interface.snapshot.elements.values()}
        for param, value in zip(self._pipeline.params, case.values, strict=True):
            place, is_fixed = interface.place_of(sources.get(param, param)), param in variant.fixed
            ending = variant.elements.get(param, 0), f"{bits_of(param.type, value) * is_fixed}u"
            values.append(_braces(place, param in sources, param.type.bytes, is_fixed, *ending))
        messages = [_braces(_string(_template(m)), *rest) for m, *rest in variant.messages]
        self._lines.append(f"void {compiled.symbol}(struct Thread *, uint64_t *);")
        return _braces(
            compiled.symbol,
            self._array("struct Layout", layouts),
            self._array("struct Value", values),
            self._array("struct Message", messages),
            *(module.shared_bytes, module.thread_bytes, variant.is_parallel),
        )

    def _metadata(self, argument: Argument) -> str:
        slot, values, estimates = argument.slot, ["NULL"] * 4, "NULL"
        if isinstance(slot, ScalarSlot):
            hints = slot.default, slot.low, slot.high, slot.estimate
            values = [self._scalar(slot.type, each) for each in hints]
        elif slot.estimates:
            estimates = self._estimates(slot)
        kind = 0 if argument.dimensions is None else 1 + argument.is_output
        head = _string(argument.name), kind, argument.dimensions or 0, _braces(*argument.type, 1)
        return _braces(*head, *values, estimates)

    def _scalar(self, type: Type, hint: Expr | None) -> str:
        if hint is None or hint.op is not Op.CONST or type.kind == "handle":
            return "NULL"
        value = f"{{.u.u64 = {bits_of(type, hint.value)}u}}"
        return self._array("struct halide_scalar_value_t", [value])

    def _estimates(self, slot: BufferSlot) -> str:
        given = {key: nodes.constant_int(value) for key, value in slot.estimates.items()}
        numbers = [given.get((d, f)) for d in range(slot.dimensions) for f in ("min", "extent")]
        each = [self._array("int64_t", [] if n is None else [str(n)]) for n in numbers]
        return self._array("const int64_t *", each)


def _braces(*items: object) -> str:
    return "{" + ", ".join(str(int(e) if isinstance(e, bool) else e) for e in items) + "}"


def _string(text: str) -> str:
    """A C literal, which no text of the user's can end."""
    data = text.encode(errors="replace")
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'


def _template(message: Message) -> str:
    """See `append_value` in dispatch.c."""

    def text(part: str | Type) -> str:
        if isinstance(part, str):
            return part.translate(dict.fromkeys(range(7), " "))
        if part.is_float:
            return "\4" if part.bits == 64 else "\3"
        if part.is_bool or part.kind == "handle":
            return "\5" if part.is_bool else "\6"
        return "\1" if part.is_signed else "\2"

    return "".join(map(text, message.parts)) + "\n" * (message.kind == "print")
