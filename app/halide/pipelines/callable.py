"""A compiled pipeline as a Python function."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..buffers.arguments import Argument
from ..buffers.buffer import Buffer
from ..buffers.slots import BufferSlot, ScalarSlot
from ..expressions.diagnostics import listed, mistake
from .compiled import CompiledPipeline
from .declarations import declare


class Callable:
    """Call it with the arguments that it was compiled for, then one buffer for each output.

    A buffer is a Buffer or a NumPy array. Later changes to the pipeline do not affect it.
    """

    def __init__(self, compiled: CompiledPipeline, arguments: Sequence[object]) -> None:
        self._compiled = compiled
        snapshot = compiled.snapshot
        self._used: list[ScalarSlot | BufferSlot] = [*snapshot.inputs, *compiled.scalars]
        listed_slots = [self._slot_for(each) for each in arguments]
        for slot in self._used:
            if slot not in listed_slots and not (isinstance(slot, BufferSlot) and slot.is_embedded):
                raise mistake(
                    f"the pipeline uses {slot.label}, which is not in the list of arguments",
                    "Add it to the list, or pass infer_arguments().",
                )
        declare(snapshot.definition.name, compiled, listed_slots, is_jit=True)
        self._slots = [*listed_slots, *snapshot.results]
        self._names = [re.sub(r"\$\d+", "", slot.name) for slot in self._slots]

    def _slot_for(self, argument: object) -> ScalarSlot | BufferSlot:
        """Halide matches arguments by name, so another object of the same name is accepted."""
        slot = Argument(argument)._slot
        assert slot is not None
        used = self._used
        return slot if slot in used else next((s for s in used if s.name == slot.name), slot)

    def __call__(self, *args: object, **named: object) -> None:
        given = dict(zip(self._slots, self._in_order(args, named), strict=True))
        compiled = self._compiled
        buffers = [
            _as_buffer(given[slot], slot) if slot in given else slot.buffer
            for slot in compiled.slots
        ]
        try:
            values = [slot.checked(given[slot]) for slot in compiled.scalars]
        except TypeError as error:
            raise mistake(str(error), f"Its arguments are: {listed(self._names)}.") from None
        compiled.run(buffers, compiled.completed(values, lambda: buffers))

    def _in_order(self, args: Sequence[object], named: dict[str, object]) -> Sequence[object]:
        if not named and len(args) == len(self._slots):
            return args
        remedy = f"Its arguments are: {listed(self._names)}."
        remaining = self._names[len(args) :]
        for name in named:
            if name not in remaining:
                cause = "is given twice" if name in self._names else "is unknown"
                raise mistake(f"the argument {name} of this Callable {cause}", remedy)
        if len(args) + len(named) != len(self._slots):
            count = len(args) + len(named)
            raise mistake(f"this Callable takes {len(self._slots)} arguments, not {count}", remedy)
        return [*args, *(named[name] for name in remaining)]


def _as_buffer(value: object, slot: BufferSlot) -> Buffer:
    if isinstance(value, Buffer):
        return value
    try:
        return Buffer._sharing(value)
    except TypeError:
        raise mistake(
            f"the argument {slot.label} is a buffer, but was given {type(value).__name__}",
            "Pass a Buffer or a NumPy array.",
        ) from None
