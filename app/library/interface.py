"""The library's function: its arguments as the program declared them, and its calls."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..engine.ir.pipeline import Image, Parameter, PipelineDef, Scalar, Shape
from ..engine.ir.types import BF16, HANDLE
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.messages import muted
from ..halide.api.draft import Rebuilt
from ..halide.buffers.slots import BufferSlot, ScalarSlot
from ..halide.expressions.datatypes import public_type
from ..halide.pipelines.declarations import Declaration
from ..profiler.calls import Call

USER_CONTEXT = "__user_context"
Slot = BufferSlot | ScalarSlot


@dataclass(eq=False)
class Argument:
    name: str
    slot: Slot
    used_as: Image | Parameter | None  # None: the pipeline does not use it
    constant: HostArray | None = None  # then the library passes it, and not the caller

    @property
    def type(self) -> tuple[int, int]:
        """Halide's type code, and the bits."""
        return int(public_type(self.slot.type).code()), self.slot.type.bits

    @property
    def dimensions(self) -> int | None:
        """None for a scalar."""
        return self.slot.dimensions if isinstance(self.slot, BufferSlot) else None

    @property
    def is_output(self) -> bool:
        return isinstance(self.slot, BufferSlot) and self.slot.is_output


class Case(NamedTuple):
    """A call, in the order of the interface's pipeline."""

    call: Call
    order: list[int]  # for each of the pipeline's images, the place in the call
    shapes: list[Shape]
    values: list[Scalar]


class Interface:
    def __init__(self, call: Call, declaration: Declaration | None, has_context: bool) -> None:
        rebuilt = _rebuilt(call)
        snapshot = self.snapshot = rebuilt.snapshot
        self.pipeline: PipelineDef = rebuilt.definition
        things: dict[Slot, Image | Parameter] = {}
        things.update((slot, snapshot.images[slot]) for slot in snapshot.inputs)
        things.update(snapshot.scalars.items())
        used = {slot.halide_name: slot for slot in things}
        if len(used) < len(things):
            raise LanescopeError(
                f"two inputs of {call.name} have the same name", remedy="Give each its own."
            )
        things.update((slot, snapshot.images[slot]) for slot in snapshot.results)
        arrays = dict(zip(snapshot.inputs, (call.arrays[n] for n in rebuilt.buffers), strict=False))

        def argument(slot: Slot, constant: HostArray | None = None) -> Argument:
            is_declared = declaration is not None and not declaration.is_jit
            name = re.sub(r"\$\d+", "", slot.halide_name if is_declared else slot.label)
            return Argument(name, slot, things.get(slot), constant)

        listed = declaration.inputs if declaration else _inferred([*used.values()])
        inputs = [argument(used.pop(slot.halide_name, slot)) for slot in listed]
        constants = []
        for slot in used.values():
            if not (isinstance(slot, BufferSlot) and slot.is_embedded):
                raise LanescopeError(
                    f"{call.name} uses {slot.label}, which is not in its list of arguments",
                    remedy="Add it to the list.",
                )
            constants.append(argument(slot, arrays[slot]))
        contexts = [each for each in inputs if each.name == USER_CONTEXT]
        if has_context and not contexts:
            contexts = [Argument(USER_CONTEXT, ScalarSlot(HANDLE, USER_CONTEXT), None)]
            inputs.insert(0, contexts[0])
        outputs = [argument(slot) for slot in snapshot.results]
        self.has_context = bool(contexts)
        self.public = [*inputs, *outputs]
        # The order of Halide's general code, and of the runtime.
        self.arguments = [*dict.fromkeys([*contexts, *inputs]), *constants, *outputs]
        for each in self.arguments:
            type = each.slot.type
            if type is BF16 or (type.is_float and type.bits == 16 and each.dimensions is None):
                raise LanescopeError(
                    f"a library cannot take the argument {each.name}, which is {type}",
                    remedy="Pass its bits as a uint16, and reinterpret them in the pipeline.",
                )

    def place_of(self, thing: Image | Parameter) -> int:
        return next(n for n, each in enumerate(self.arguments) if each.used_as is thing)

    def case_of(self, call: Call) -> Case:
        """For a call of the same pipeline. It reads the library's own constants."""
        rebuilt, arrays = _rebuilt(call), list(call.arrays)
        for image, index in zip(self.pipeline.images, rebuilt.buffers, strict=True):
            arrays[index] = self.arguments[self.place_of(image)].constant or arrays[index]
        shapes = [call.shapes[index] for index in rebuilt.buffers]
        return Case(call.with_arrays(arrays), rebuilt.buffers, shapes, rebuilt.values)


def _inferred(slots: list[Slot]) -> list[Slot]:
    """As by Halide's `infer_arguments`, unless that would leave no buffer to pass."""

    def order(slot: Slot) -> tuple[bool, str]:
        made_up = re.fullmatch(r"([bp])(\d+)", slot.halide_name)
        name = f"{made_up[1]}{made_up[2]:0>9}" if made_up else slot.halide_name
        return isinstance(slot, ScalarSlot), name

    free = [slot for slot in slots if not (isinstance(slot, BufferSlot) and slot.is_embedded)]
    return sorted(free if any(isinstance(slot, BufferSlot) for slot in free) else slots, key=order)


def _rebuilt(call: Call) -> Rebuilt:
    with muted():  # its warnings have been given
        return call.draft().rebuilt(call.values)
