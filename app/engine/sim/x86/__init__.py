"""A model of an out-of-order x86-64 core, driven by a trace of the code that really runs.

`tracer` runs machine code through `translator`, which logs blocks and addresses. `execution`
spreads parallel tasks over cores, in a `sandbox`. `uops` turns each block into work for the units
of a machine in `model`, `table` packs that work, and `kernel` times it. `simulation` drives it all
and keeps checkpoints. `verdicts` finds what limits each of the `loops`, by trying `reliefs` on
`stretches` of the run. `bounds` and `waits` explain the rest of the result.
"""
