"""Runs small pieces of assembly through the x86 simulator, on a machine with round figures."""

import platform
from pathlib import Path

import numpy as np
import pytest
from iced_x86 import EncodingKind, OpKind, RegisterExt
from lanescope.engine.machines.cpu import PAGE
from lanescope.engine.machines.files import parse_file, read_files
from lanescope.engine.sim.x86.calibration.bench import NOP, SCRATCH_BYTES, build
from lanescope.engine.sim.x86.model.forms import mnemonic_of
from lanescope.engine.sim.x86.model.machine import Machine
from lanescope.engine.sim.x86.native import address_of, assemble, host_features, map_memory
from lanescope.engine.sim.x86.sandbox import Sandbox
from lanescope.engine.sim.x86.simulation import Simulation
from lanescope.engine.sim.x86.translator import Translation

PAPER = Path(__file__).parent.parent / "engine" / "sim" / "x86" / "paper.toml"
needs_avx2 = pytest.mark.skipif(
    platform.machine() != "x86_64" or "avx2" not in host_features(), reason="runs AVX2 code"
)


def paper_machine(changes="", base=PAPER):
    edit = parse_file(Path("changes.toml"), changes, "x86")
    return Machine("paper", [edit, *read_files(str(base), "x86")])


def load(code):
    """Executable memory that holds assembly text or bytes."""
    code = assemble(code) if isinstance(code, str) else code
    memory = map_memory(len(code) + PAGE, executable=True)
    memory[: len(code)] = np.frombuffer(code, np.uint8)
    return memory


def simulation_of(code, machine, arena=1 << 16, words=(), cores=1, regions=()):
    """The code is called with rsi at the slots: the arena's address, the regions', then `words`."""
    memory = load(code)
    simulation = Simulation(machine, Sandbox(arena, regions, words, cores), address_of(memory))
    simulation.memory = memory
    return simulation


def run_loop(body, iterations, machine, setup="", arena=1 << 16, warm=True):
    """rdi points at zeroed memory."""
    text = f"""
        mov rdi, [rsi]; mov r8, [rsi + 8]; xor edx, edx; {setup}
        top: {body}
        dec r8; jnz top
        vzeroupper; ret
    """
    simulation = simulation_of(text, machine, arena, [iterations])
    return simulation, simulation.run(warm=warm)


def cycles_an_iteration(body, machine, iterations=240, **options):
    """The difference of two runs leaves out the start and the end."""
    short, long = (run_loop(body, n * iterations, machine, **options)[1].cycles for n in (1, 2))
    return (long - short) / iterations


def _is_avx512(instruction):
    return instruction.encoding == EncodingKind.EVEX or mnemonic_of(instruction)[0] == "k"


def skip_avx512(monkeypatch):
    """Any host can then trace and time such code, if no branch or address depends on it."""
    copy, encode = Translation._copy, Translation._encode

    def copy_others(self, traced):
        if not _is_avx512(traced.instruction):
            copy(self, traced)

    def log_full_masks(self, instruction):
        if not _is_avx512(instruction):
            encode(self, instruction)
        elif instruction.op0_kind == OpKind.REGISTER:
            self.code += assemble("mov rax, -1")
        else:  # and indices of zero
            for word in range(RegisterExt.size(instruction.op1_register) // 8):
                offset = instruction.memory_displacement % 2**64 - 2**64 + 8 * word
                self.code += assemble(f"mov qword ptr [rcx + {offset}], 0")

    monkeypatch.setattr(Translation, "_copy", copy_others)
    monkeypatch.setattr(Translation, "_encode", log_full_masks)


class SimulatedBench:
    """Stands in for the host in a calibration, so that the right answers are known."""

    nop = NOP

    def __init__(self, machine, iterations=12, has_wide=False):
        self.machine, self.iterations, self.has_wide = machine, iterations, has_wide

    def faults(self, loops):
        return [False] * len(loops)

    def cycles(self, loops):
        def run(code, iterations):
            simulation = simulation_of(code, self.machine, SCRATCH_BYTES, [iterations])
            return simulation.run(events=1).cycles

        n = self.iterations
        return [(run(code, 3 * n) - run(code, n)) / (2 * n) for code in map(build, loops)]
