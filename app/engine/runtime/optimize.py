"""LLVM's passes. This file's text is part of each cache key."""

from __future__ import annotations

import llvmlite.binding as llvm

CODEGEN_LEVEL = 2
LLVM_OPTIONS = (
    # An instruction with no location must not borrow its neighbour's.
    "--use-unknown-locations=Enable",
    # A short loop that straddles a 64-byte line can take twice as long.
    "--x86-experimental-pref-innermost-loop-alignment=6",
    # LLVM 22 may delete a mask after a zero extension has relied on it to clear the upper half.
    "--x86-and-imm-shrink=false",
)


def optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """A function that the back end marks as plain has its values shared and hoisted already.

    Three passes then give code as fast as the whole pipeline's, in a seventh of the time.
    """
    defined = (each for each in module.functions if not each.is_declaration)
    if not any(map(_is_plain, defined)):
        builder = _new_builder(machine)
        builder.getModulePassManager().run(module, builder)
        return
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, _new_builder(machine))
    for function in module.functions:
        if not function.is_declaration and not _is_plain(function):
            builder = _new_builder(machine)
            builder.getFunctionPassManager().run(function, builder)


def _is_plain(function: llvm.ValueRef) -> bool:
    return any(b'"plain"' in attributes for attributes in function.attributes)


def _new_builder(machine: llvm.TargetMachine) -> llvm.PassBuilder:
    """The schedule has chosen vectors and unrolling, so LLVM adds neither.

    A builder that is used twice kills the process.
    """
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = tuning.loop_interleaving = False
    return llvm.create_pass_builder(machine, tuning)
