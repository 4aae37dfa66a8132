"""How the kernel is compiled, and the machine operations that numba lacks.

Under `njit`, each function is optimised again with everything that it calls, which for this kernel
takes minutes. `routine` and `inlined` put all functions into the module of the one entry point, so
LLVM sees them once. Their types come from their annotations.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from llvmlite import ir
from numba import from_dtype, types
from numba.core import compiler
from numba.core.codegen import CodeLibrary
from numba.core.cpu import CPUContext
from numba.core.funcdesc import FunctionDescriptor
from numba.core.typing.templates import ConcreteTemplate, Signature, infer_global
from numba.extending import intrinsic, lower_builtin

from ..model.layout import BLOCK, CORE, EVENT, GROUP, UOP

# One record each of the dtypes in `layout`.
Core: TypeAlias = Any
Block: TypeAlias = Any
Uop: TypeAlias = Any
Event: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])
Values: TypeAlias = Sequence[ir.Value]
# What an intrinsic gives numba: its signature, and the function that writes its code.
Lowering = tuple[Signature, Callable[[CPUContext, ir.IRBuilder, Signature, Values], ir.Value]]

_TYPES = {
    "int": types.int64,
    "bool": types.boolean,
    "None": types.none,
    "tuple[int, int]": types.UniTuple(types.int64, 2),
    "Core": from_dtype(CORE),
    "Block": from_dtype(BLOCK),
    "Uop": from_dtype(UOP),
    "Event": from_dtype(EVENT),
}
_intrinsic: Any = intrinsic  # its declared type does not drop the first argument
_INDEX = ir.IntType(32)
_signed: Any = types.int64
_unsigned: Any = types.uint64
_narrow: Any = types.uint32


def routine(function: Function) -> Function:
    """Lets the kernel call a function."""
    return _register(function, "noinline")


def inlined(function: Function) -> Function:
    return _register(function, "alwaysinline")


def _register(function: Function, attribute: str) -> Function:
    *arguments, result = (_TYPES[name] for name in inspect.get_annotations(function).values())
    signature = result(*arguments)
    template = type(function.__name__, (ConcreteTemplate,), {"key": function, "cases": [signature]})
    infer_global(function, types.Function(template))
    descriptors: dict[CodeLibrary, FunctionDescriptor] = {}

    @lower_builtin(function, *arguments)
    def call(
        context: CPUContext, builder: ir.IRBuilder, _signature: Signature, values: Values
    ) -> ir.Value:
        library = context.active_code_library
        if library not in descriptors:
            flags: Any = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            flags.no_rewrites, flags.error_model = True, "numpy"
            where = context.typing_context, context
            compiled = compiler.compile_extra(
                *where, function, arguments, result, flags, {}, library
            )
            descriptors[library] = compiled.fndesc
            library.get_function(compiled.fndesc.mangled_name).add_function_attribute(attribute)
        return context.call_internal_no_propagate(builder, descriptors[library], signature, values)[
            1
        ]

    return function


def _pointer_maker(element: types.Type) -> Any:
    pointer = types.CPointer(element)

    @_intrinsic
    def at(typing_context: object, address: types.Type) -> Lowering:
        def generate(
            context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> ir.Value:
            return builder.inttoptr(values[0], context.get_value_type(pointer))

        return pointer(types.int64), generate

    return at


def _record_maker(record: Any) -> Any:
    """Makes `at(address, index)`, which gives one of an array of such records."""

    @_intrinsic
    def at(typing_context: object, address: types.Type, index: types.Type) -> Lowering:
        def generate(
            context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> ir.Value:
            offset = builder.mul(values[1], context.get_constant(types.int64, record.size))
            return builder.inttoptr(builder.add(values[0], offset), context.get_value_type(record))

        return record(types.int64, types.int64), generate

    return at


def _word_operation(generate: Callable[[CPUContext, ir.IRBuilder, ir.Value], ir.Value]) -> Any:
    @_intrinsic
    def operation(typing_context: object, word: types.Type) -> Lowering:
        def generate_call(
            context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> ir.Value:
            return generate(context, builder, values[0])

        return types.int64(types.int64), generate_call

    return operation


@_intrinsic
def wrapping_product(typing_context: object, first: types.Type, second: types.Type) -> Lowering:
    """Where `*` overflows, LLVM may give another result in each place that inlines it."""

    def generate(
        context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.mul(*values)

    return types.int64(types.int64, types.int64), generate


def _lanes(builder: ir.IRBuilder, word: ir.Value, vector: ir.VectorType) -> ir.Value:
    """A word, cut to the size of a lane, in every lane."""
    one = builder.insert_element(vector(None), builder.trunc(word, vector.element), _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, GROUP)(None))


def _matcher(bits: int) -> Any:
    """Makes `matches(address, mask, wanted)`: a bit for each of a group's entries that does."""
    vector = ir.VectorType(ir.IntType(bits), GROUP)

    @_intrinsic
    def matches(
        typing_context: object, address: types.Type, mask: types.Type, wanted: types.Type
    ) -> Lowering:
        def generate(
            context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> ir.Value:
            entries = builder.load(builder.inttoptr(values[0], vector.as_pointer()), align=4)
            masked = builder.and_(entries, _lanes(builder, values[1], vector))
            equal = builder.icmp_signed("==", masked, _lanes(builder, values[2], vector))
            return builder.zext(builder.bitcast(equal, ir.IntType(GROUP)), ir.IntType(64))

        return types.int64(types.int64, types.int64, types.int64), generate

    return matches


@_intrinsic
def push_words(
    typing_context: object, address: types.Type, word: types.Type, last: types.Type
) -> Lowering:
    """Puts a word at the front of a group, and moves those before position `last` back by one."""
    vector = ir.VectorType(ir.IntType(64), GROUP)

    def generate(
        context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointer = builder.inttoptr(values[0], vector.as_pointer())
        old, order = builder.load(pointer, align=8), [GROUP, *range(GROUP - 1)]
        moved = builder.shuffle_vector(
            old, _lanes(builder, values[1], vector), ir.VectorType(_INDEX, GROUP)(order)
        )
        stays = builder.icmp_signed(
            ">", vector([*range(GROUP)]), _lanes(builder, values[2], vector)
        )
        builder.store(builder.select(stays, old, moved), pointer, align=8)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), generate


matching_words, matching_halves = _matcher(64), _matcher(32)
words_at = _pointer_maker(types.int64)
halves_at = _pointer_maker(types.int32)
bytes_at = _pointer_maker(types.uint8)
core_at = _record_maker(_TYPES["Core"])
block_at = _record_maker(_TYPES["Block"])
uop_at = _record_maker(_TYPES["Uop"])
event_at = _record_maker(_TYPES["Event"])
count_ones = _word_operation(lambda context, builder, word: builder.ctpop(word))
trailing_zeros = _word_operation(
    lambda context, builder, word: builder.cttz(word, context.get_constant(types.boolean, False))
)


@inlined
def shift_down(word: int, bits: int) -> int:
    """Fills with zeros, where `>>` would copy the sign."""
    return _signed(_unsigned(word) >> _unsigned(bits))


@inlined
def remainder(number: int, divisor: int) -> int:
    """For numbers of 32 bits, with none of the fixing up that `%` needs for negative ones."""
    return _signed(_narrow(number) % _narrow(divisor))
