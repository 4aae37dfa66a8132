"""The accelerator that a machine file describes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .files import Layers, figure, read_files

KIND = "npu"
DEFAULT = "npu_standard"
MOST_CORES = 64
_LARGEST_BUFFER = 1 << 26


@dataclass(frozen=True)
class CoreFigures:
    cores: int = figure(1, MOST_CORES, "the cores that a parallel loop spreads over")
    clock_ghz: float = figure(0.001, 100, "the clock, which turns cycles into seconds")
    queue_depth: int = figure(1, 1 << 16, "the unfinished instructions that a unit's queue holds")
    flag_ids: int = figure(1, 256, "the flags from one unit to another")
    fork_cycles: int = figure(0, 1e6, "the cycles to start the other cores, and to join them")


@dataclass(frozen=True)
class BufferFigures:
    ub: int = figure(1024, _LARGEST_BUFFER, "the bytes of the unified buffer")
    l1: int = figure(1024, _LARGEST_BUFFER, "the bytes of L1")
    l0a: int = figure(512, _LARGEST_BUFFER, "the bytes for the cube's left operand")
    l0b: int = figure(512, _LARGEST_BUFFER, "the bytes for the cube's right operand")
    l0c: int = figure(1024, _LARGEST_BUFFER, "the bytes for the cube's sums")


@dataclass(frozen=True)
class ScalarFigures:
    slow_cycles: int = figure(1, 1e4, "the cycles of a division or a maths function")
    local_cycles: int = figure(1, 1e4, "the cycles to load or store in the unified buffer")
    global_cycles: int = figure(1, 1e5, "the cycles to load or store in global memory")


@dataclass(frozen=True)
class VectorFigures:
    step_bytes: int = figure(8, 1 << 16, "the bytes of an operand that one step handles")
    start_cycles: int = figure(0, 1e5, "the cycles before an instruction's first step")
    step_cycles: float = figure(0.01, 1e3, "the cycles of a step")
    slow_factor: float = figure(1, 1e3, "how much longer a division or a maths function takes")
    gathered_per_step: int = figure(1, 1 << 16, "the scattered elements that one step handles")


@dataclass(frozen=True)
class CubeFigures:
    edge: int = figure(1, 1024, "the edge of the matrices that one step multiplies")
    start_cycles: int = figure(0, 1e5, "the cycles before an instruction's first step")
    step_cycles: float = figure(0.01, 1e3, "the cycles of a step")


@dataclass(frozen=True)
class DmaFigures:
    block_bytes: int = figure(1, 4096, "the bytes that each contiguous run is rounded up to")
    global_start_cycles: int = figure(0, 1e6, "the cycles to start a copy to or from global memory")
    local_start_cycles: int = figure(0, 1e6, "the cycles to start a copy inside the core")
    global_in_bytes: float = figure(0.01, 1e6, "the bytes a cycle from global memory")
    global_out_bytes: float = figure(0.01, 1e6, "the bytes a cycle to global memory")
    global_shared_bytes: float = figure(
        0.01, 1e9, "the bytes a cycle, each way, for all cores together", absent=1e9
    )
    ub_to_l1_bytes: float = figure(0.01, 1e6, "the bytes a cycle from the unified buffer to L1")
    l1_to_l0a_bytes: float = figure(0.01, 1e6, "the bytes a cycle from L1 to L0A")
    l1_to_l0b_bytes: float = figure(0.01, 1e6, "the bytes a cycle from L1 to L0B")

    def global_rates(self, cores: int) -> tuple[float, float]:
        """The bytes a cycle in and out for each of so many cores, which get equal shares."""
        share = self.global_shared_bytes / cores
        return min(self.global_in_bytes, share), min(self.global_out_bytes, share)


@dataclass(frozen=True)
class NpuMachine:
    name: str
    description: str
    core: CoreFigures
    buffers: BufferFigures
    scalar: ScalarFigures
    vector: VectorFigures
    cube: CubeFigures
    dma: DmaFigures


def load_machine(name: str = DEFAULT) -> NpuMachine:
    """`name` is that of a known machine, or the path of a file."""
    layers = Layers(read_files(name, KIND), ("core", "buffers", "scalar", "vector", "cube", "dma"))
    return NpuMachine(
        Path(name).stem,
        layers.description,
        layers.section("core", CoreFigures),
        layers.section("buffers", BufferFigures),
        layers.section("scalar", ScalarFigures),
        layers.section("vector", VectorFigures),
        layers.section("cube", CubeFigures),
        layers.section("dma", DmaFigures),
    )
