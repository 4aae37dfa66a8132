"""What can be done with a Pipeline, and so with a Func, which is a pipeline of one output."""

from __future__ import annotations

import operator
from collections import abc
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

from ..buffers import host_memory
from ..buffers.arguments import Argument
from ..buffers.buffer import Buffer
from ..buffers.slots import BufferSlot, ScalarSlot
from ..expressions.diagnostics import listed, warn
from ..expressions.enums import OutputFileType, StmtOutputFormat
from ..expressions.target import Target
from ..pipelines import listings, shapes
from ..pipelines.callable import Callable
from ..pipelines.compiled import CompiledPipeline, runs_here
from . import ahead_of_time

if TYPE_CHECKING:
    from .pipeline import Pipeline


def _as_buffers(destination: object) -> Sequence[Buffer] | None:
    """None for a list of sizes."""
    if isinstance(destination, Buffer):
        return (destination,)
    if not isinstance(destination, list | tuple) or not destination:
        return None
    for each in destination:
        if not isinstance(each, Buffer):
            return None
    return destination


def _as_sizes(destination: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, destination))
    except TypeError:
        raise TypeError(
            "expected a list of sizes such as [640, 480], a Buffer, or a list of Buffers."
            " Wrap a NumPy array in hl.Buffer"
        ) from None


def _realize_new(compiled: CompiledPipeline, sizes: tuple[int, ...]) -> list[Buffer]:
    """Allocates what the schedule needs, which can be more than was asked for, and crops it."""
    planned = zip(compiled.snapshot.results, compiled.plan(sizes), strict=True)
    outputs = [Buffer._of(host_memory.allocate(slot.type, shape)) for slot, shape in planned]
    if all(sizes):
        compiled.run([*compiled.bound_inputs(), *outputs], compiled.values())
    wanted = tuple((0, size) for size in sizes)
    for buffer in outputs:
        if shapes.region_of(buffer._held.shape) != wanted:
            buffer.crop(wanted)
    return outputs


def _arguments_of(compiled: CompiledPipeline) -> list[Argument]:
    images = [slot for slot in compiled.snapshot.inputs if not slot.is_embedded]
    groups: tuple[Sequence[BufferSlot | ScalarSlot], ...] = images, compiled.scalars
    return [Argument(slot) for each in groups for slot in sorted(each, key=lambda s: s.name)]


def _through_halide(name: str) -> abc.Callable[..., object]:
    def method(self: Runnable, *args: object, **named: object) -> object:
        """The installed Halide writes the files. It takes the arguments that Halide's does."""
        return ahead_of_time.write(self._pipeline(), name, args, named)

    method.__name__ = name
    return method


class Runnable:
    def _pipeline(self) -> Pipeline:
        raise NotImplementedError

    @overload
    def realize(self, dst: Buffer | Sequence[Buffer], target: Target | None = None) -> None: ...
    @overload
    def realize(self, sizes: Sequence[int] = (), target: Target | None = None) -> Any: ...
    def realize(  # type: ignore[misc]
        self, dst: Any = (), target: Target | None = None, *, sizes: Any = None
    ) -> Any:
        """Runs into the given Buffers, or into new ones of the given sizes, which it returns."""
        pipeline = self._pipeline()
        outputs = _as_buffers(dst)
        if outputs is None:
            wanted = _as_sizes(dst if sizes is None else sizes)
            made = _realize_new(pipeline._compiled(target), wanted)
            return made[0] if len(made) == 1 else tuple(made)
        compiled = pipeline._compiled(target)
        compiled.run([*compiled.bound_inputs(), *outputs], compiled.values())
        return None

    def compile_jit(self, target: Target | None = None) -> None:
        """Chooses the target of later runs. Code is made once the buffers' shapes are known."""
        self._pipeline()._compiled(target)

    def compile_to_callable(
        self, arguments: Sequence[object], target: Target | None = None
    ) -> Callable:
        return Callable(self._pipeline()._compiled(target, remember=False), arguments)

    def infer_arguments(self) -> list[Argument]:
        """The ImageParams, then the Params, each by name."""
        return _arguments_of(self._pipeline()._compiled(None))

    def infer_input_bounds(
        self, dst: Sequence[int] | Buffer | Sequence[Buffer], target: Target | None = None
    ) -> None:
        """Gives each ImageParam that has no Buffer a new one, of the region that `dst` needs.

        An output that has no memory, from `Buffer.make_bounds_query`, takes the shape it needs.
        """
        compiled = self._pipeline()._compiled(target)
        snapshot, outputs = compiled.snapshot, _as_buffers(dst)
        given = {snapshot.images[slot]: slot.buffer for slot in snapshot.inputs if slot.buffer}
        is_all_bound = len(given) == len(snapshot.inputs)
        if outputs is None:
            funcs = snapshot.definition.outputs
            requested = [shapes.region_of_sizes(func, _as_sizes(dst)) for func in funcs]
        else:
            compiled.check_outputs([buffer._array for buffer in outputs])
            requested = shapes.requested_by(snapshot, [each._held.shape for each in outputs])
            pairs = zip(snapshot.results, outputs, strict=True)
            given |= {snapshot.images[slot]: each for slot, each in pairs if not each._held.address}
        if is_all_bound:
            return
        inferred = shapes.answer(snapshot, requested, given, compiled.values())
        for slot in snapshot.inputs:
            if slot.buffer is None:
                shape = inferred[snapshot.images[slot]]
                slot.bind(Buffer._of(host_memory.allocate(slot.type, shape)))

    def print_loop_nest(self) -> None:
        """Prints the loops that the schedule gives."""
        print(listings.loop_nest(self._pipeline()._compiled(None)))

    def compile_to_lowered_stmt(
        self,
        filename: str | PathLike[str],
        arguments: Sequence[object] = (),
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Writes the statement that code is generated from."""
        listings.write_statement(self._listed(arguments, target), filename, fmt, lowered=True)

    def compile_to_conceptual_stmt(
        self,
        filename: str | PathLike[str],
        arguments: Sequence[object] = (),
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Writes the statement before it is flattened, unrolled and vectorised."""
        listings.write_statement(self._listed(arguments, target), filename, fmt, lowered=False)

    def compile_to(
        self,
        outputs: dict[OutputFileType, str],
        arguments: Sequence[object] = (),
        fn_name: str = "",
        target: Target | None = None,
    ) -> None:
        """Statements alone are those of our compiler. Halide writes any other set of files."""
        if not all("stmt" in kind.name for kind in outputs):
            args = outputs, arguments, fn_name, target or Target()
            ahead_of_time.write(self._pipeline(), "compile_to", args, {})
            return
        compiled = self._listed(arguments, target)
        for kind, filename in outputs.items():
            fmt = StmtOutputFormat.HTML if "html" in kind.name else StmtOutputFormat.Text
            listings.write_statement(
                compiled, filename, fmt, "conceptual" not in kind.name, fn_name
            )

    def _listed(self, arguments: Sequence[object], target: Target | None) -> CompiledPipeline:
        """With no arguments, they are inferred. A statement can be written for any machine."""
        pipeline = self._pipeline()
        is_foreign = isinstance(target, Target) and not runs_here(target)
        compiled = (
            pipeline._compile(target)
            if target and is_foreign
            else pipeline._compiled(target, remember=False)
        )
        given = {Argument(each).name for each in arguments}
        missing = [each.name for each in _arguments_of(compiled) if each.name not in given]
        if arguments and missing:
            warn(f"the list of arguments lacks {listed(missing)}, which Halide would refuse")
        return compiled

    compile_to_assembly = _through_halide("compile_to_assembly")
    compile_to_bitcode = _through_halide("compile_to_bitcode")
    compile_to_c = _through_halide("compile_to_c")
    compile_to_file = _through_halide("compile_to_file")
    compile_to_header = _through_halide("compile_to_header")
    compile_to_llvm_assembly = _through_halide("compile_to_llvm_assembly")
    compile_to_module = _through_halide("compile_to_module")
    compile_to_object = _through_halide("compile_to_object")
    compile_to_static_library = _through_halide("compile_to_static_library")
    compile_to_multitarget_object_files = _through_halide("compile_to_multitarget_object_files")
    compile_to_multitarget_static_library = _through_halide("compile_to_multitarget_static_library")
