"""From a program to a checked library."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..base import system
from ..base.environment import with_variables
from ..base.errors import LanescopeError
from ..engine.runtime.messages import muted
from ..halide.pipelines.declarations import Declaration, noting_declarations
from ..libhalide.installation import INSTALL, is_installed
from ..profiler.formats.units import format_bytes
from ..profiler.options import Options, Progress
from ..programs import Program, run_program
from ..programs.capture import Capture
from ..schedule.names import is_cpp_word
from .assembly import Assembler, compile_variant
from .calls import Chosen, choose_calls
from .checking import Checker
from .general import compiling_general
from .header import header_text, parameter_names, prototype
from .interface import Case, Interface
from .results import BuiltLibrary, LibraryOrder, ShapeReport
from .tables import LevelCode, constant_bytes
from .targets import Level, levels_of
from .toolchain import Toolchain
from .variants import Variant, describe, lower_variant


def build_library(program: Program, order: LibraryOrder, options: Options) -> BuiltLibrary:
    """`options` are for the run of the program."""
    system.require_linux("building a library")
    if not re.fullmatch(r"[A-Za-z_]\w*", order.name, re.ASCII) or is_cpp_word(order.name):
        raise LanescopeError(
            f"{order.name!r} cannot be the name of a C function",
            remedy="Use letters, digits and underscores, and no keyword.",
        )
    variables, target = {}, ""
    if asked := order.targets or [*filter(None, [os.environ.get("HL_TARGET")])]:
        first = levels_of(asked)[0]
        variables["HL_TARGET"] = target = first.target
        if first.runs_here:
            variables["HL_JIT_TARGET"] = target

    def run(pipeline: str | None) -> tuple[Capture, list[Declaration]]:
        with noting_declarations(target) as noted, with_variables(variables):
            return run_program(program, replace(options, pipeline=pipeline), timed=False), noted

    capture, noted = run(order.pipeline)
    # An alias is built only when it is asked for, and another generator's failure is no matter.
    is_generator = order.name in capture.generators and not (order.pipeline or capture.was_stopped)
    if is_generator and (capture.failure or order.name not in capture.names):
        capture, noted = run(order.name)
    if capture.was_stopped:
        raise KeyboardInterrupt
    with capture.surroundings():
        return library_of(choose_calls(capture, noted, order), order, options.progress)


def library_of(chosen: Chosen, order: LibraryOrder, progress: Progress) -> BuiltLibrary:
    declared = chosen.declaration.targets if chosen.declaration else ()
    levels = levels_of(order.targets or declared or [os.environ.get("HL_TARGET") or "host"])
    has_halide, base = order.uses_halide and is_installed(), levels[-1]
    interface = Interface(chosen.calls[0], chosen.declaration, base.has("user_context"))
    cases = [interface.case_of(call) for call in chosen.calls]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lanescope-")))
        toolchain = Toolchain(base.machine, folder)
        assembler = Assembler(toolchain, interface, order.name, levels, has_halide)
        general = compiling_general(interface, cases[0].shapes, order.name, levels * has_halide)
        jobs = stack.enter_context(general)
        progress("Compiling", None)
        variants, refusals = _lowered(interface, cases, base, has_halide)
        codes = [
            LevelCode(level, None, [
                compile_variant(each, level, f"{order.name}__lanescope{n}_{k}")
                for k, each in enumerate(variants)
            ])
            for n, level in enumerate(levels)
        ]  # fmt: skip
        for n, job in enumerate(jobs):
            progress(f"Halide is compiling for {levels[n].target}", None)
            codes[n] = codes[n]._replace(general=job.result())
        checker = Checker(assembler, order.is_timed)
        reports: list[ShapeReport] = []
        for n, code in enumerate(codes):
            progress(f"Checking the code for {code.level.target}", n / len(codes))
            judged = {each.symbol: checker.judge(code, each) for each in code.variants}
            for each in judged.values():
                if not (each.is_ours or has_halide):
                    raise LanescopeError(f"for {each.shape}: {each.output}")
            codes[n] = code._replace(
                variants=[v for v in code.variants if judged[v.symbol].is_ours]
            )
            reports += judged.values()
            reports += [ShapeReport(s, code.level.target, False, why) for s, why in refusals]
        archive = assembler.archive(codes)
        checker.check_whole(archive, codes)
        notes = [*chosen.notes, *_notes(interface, order, has_halide)]
        if checker.was_busy:
            notes.append("The machine was busy, so the times may mislead. Build again later.")
        notes.append(f"Link it with {' '.join(toolchain.libraries)}.")
        return BuiltLibrary(
            archive.read_bytes(),
            header_text(interface, order.name, has_halide, not base.has("no_runtime")),
            prototype(interface, order.name, parameter_names(interface)),
            reports,
            notes,
        )


def _lowered(
    interface: Interface, cases: Sequence[Case], base: Level, has_halide: bool
) -> tuple[list[Variant], list[tuple[str, str]]]:
    """Also the shapes that our compiler refuses, each with the reason."""
    variants: dict[object, Variant] = {}
    refusals = []
    for case in cases:
        try:
            with muted():
                variant = lower_variant(interface, case, base.has("strict_float"))
        except LanescopeError as error:
            if not has_halide:
                raise
            reason = f"Lanescope has no code for it: {error.cause}"
            refusals.append((describe(interface, case, set()), reason))
        else:
            key = describe(interface, case, variant.fixed, in_full=True), case.call.is_in_place
            variants.setdefault(key, variant)
    return list(variants.values()), refusals


def _notes(interface: Interface, order: LibraryOrder, has_halide: bool) -> list[str]:
    held = [
        f"{each.name} ({format_bytes(len(constant_bytes(each.constant)[0]))})"
        for each in interface.arguments
        if each.constant
    ]
    notes = [f"It holds the contents of {', '.join(held)}."] if held else []
    if has_halide:
        return [*notes, "Any other call runs Halide's code."]
    remedy = f" For code that takes any shape: {INSTALL}" * order.uses_halide
    return [*notes, f"It was built without Halide, so any other call returns an error.{remedy}"]
