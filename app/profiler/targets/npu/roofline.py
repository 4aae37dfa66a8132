"""Places a pipeline against the accelerator's global memory and its arithmetic units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ....engine.codegen.npu.isa import Opcode
from ...findings.nests import Nest
from ...findings.npu.run import NpuRun
from ...findings.roofline import outer_traffic, work
from ...findings.work import needed_operations
from ...recording import NONE, FuncStats, Roofline

_WORD = 4  # bytes of the values whose operations are counted


def npu_roofline(
    run: NpuRun, nests: Sequence[Nest], rows: Mapping[str, FuncStats]
) -> Roofline | None:
    """Units overlap, so a Func has no time of its own to place. Only the whole pipeline is."""
    machine, traffic = run.machine, outer_traffic(nests, rows)
    if not traffic.total or not run.cycles:
        return None
    hertz, cores = machine.core.clock_ghz * 1e9, machine.core.cores
    each_cycle = machine.vector.step_bytes / _WORD / machine.vector.step_cycles
    if any(each.opcode is Opcode.MMAD for each in run.kernel.instructions):
        each_cycle += 2 * machine.cube.edge**3 / machine.cube.step_cycles
    rate, needed = each_cycle * cores * hertz, needed_operations(nests, rows)
    inward, outward = machine.dma.global_rates(cores)
    copying = max(traffic.read / inward, traffic.written / outward) / cores / hertz
    least, seconds = (needed / rate, copying), run.cycles / hertz
    whole = work(run.pipeline.name, needed, traffic.total, seconds, least, NONE)
    return Roofline(rate, traffic.total / copying, whole, basis="simulated")
