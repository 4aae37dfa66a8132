"""LLVM's passes. This file's text is part of each cache key."""

from __future__ import annotations

import llvmlite.binding as llvm

CODEGEN_LEVEL = 2
LLVM_OPTIONS = (
    # An instruction with no location must not borrow its neighbour's.
    "--use-unknown-locations=Enable",
    # A short loop that straddles a 64-byte line can take twice as long.
    "--x86-experimental-pref-innermost-loop-alignment=6",
)


def optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """The schedule has chosen vectors and unrolling, so LLVM adds neither."""
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, tuning)  # one that is reused kills the process
    builder.getModulePassManager().run(module, builder)
