"""Both decoders give the same answers about instructions that do the same."""

import subprocess
import sys

import pytest
from lanescope.engine.runtime.decoding import Flow, decode

# llvmlite assembles only for this machine's CPU.
ARM = {
    "ldr q0, [x1]": "2000c03d",
    "ld2 {v0.16b, v1.16b}, [x1]": "2080404c",
    "ld1 {v0.s}[1], [x1]": "2090400d",
    "ld1r {v0.4s}, [x1]": "20c8404d",
    "ldrb w0, [x1]": "20004039",
    "stp q0, q1, [sp, #0x20]": "e00701ad",
    "ldr q0, [sp, #0x20]": "e00bc03d",
    "str x0, [sp, #0x20]": "e01300f9",
    "mov v0.s[1], w0": "001c0c4e",
    "fmov w0, s0": "0000261e",
    "fmla v0.4s, v1.4s, v2.s[1]": "2010a24f",
    "udiv w0, w1, w2": "2008c21a",
    "umulh x0, x1, x2": "207cc29b",
    "fcvtzs x0, d0": "0000789e",
    "fcvtzs v0.4s, v0.4s": "00b8a14e",
    "cbz w0, #8": "40000034",
    "b #8": "02000014",
    "bl #8": "02000094",
    "ret": "c0035fd6",
    "adrp x0, #0": "00000090",
    "add x0, x0, #0": "00000091",
}


def arm(text):
    (one,) = decode("EM_AARCH64", bytes.fromhex(ARM[text]), 0)
    assert one.text(None) == text
    return one


def x86(text):
    from lanescope.engine.sim.x86.native import assemble

    return decode("EM_X86_64", assemble(text), 0)[0]


@pytest.mark.parametrize(
    ("question", "answer", "for_arm", "for_x86"),
    [
        ("memory_bytes", 16, "ldr q0, [x1]", "movups xmm0, [rsi]"),
        ("memory_bytes", 32, "ld2 {v0.16b, v1.16b}, [x1]", "vmovups ymm0, [rsi]"),
        ("memory_bytes", 4, "ld1 {v0.s}[1], [x1]", "pinsrd xmm0, [rsi], 1"),
        ("memory_bytes", 4, "ld1r {v0.4s}, [x1]", "vbroadcastss xmm0, [rsi]"),
        ("memory_bytes", 1, "ldrb w0, [x1]", "movzx eax, byte ptr [rsi]"),
        ("memory_bytes", 0, "mov v0.s[1], w0", "pinsrd xmm0, eax, 1"),
        ("vector_slots", ((32,), False), "ldr q0, [sp, #0x20]", "movups xmm0, [rsp + 32]"),
        ("vector_slots", None, "str x0, [sp, #0x20]", "mov [rsp + 32], rax"),
        ("vector_slots", None, "ldr q0, [x1]", "movups xmm0, [rsi]"),
        ("is_lane_move", True, "mov v0.s[1], w0", "pinsrd xmm0, eax, 1"),
        ("is_lane_move", True, "fmov w0, s0", "movd eax, xmm0"),
        ("is_lane_move", False, "fmla v0.4s, v1.4s, v2.s[1]", "mulps xmm0, xmm1"),
        ("is_arithmetic", True, "fmla v0.4s, v1.4s, v2.s[1]", "mulps xmm0, xmm1"),
        ("scalar_work", "division", "udiv w0, w1, w2", "div ecx"),
        ("scalar_work", "high product", "umulh x0, x1, x2", "imul rcx"),
        ("scalar_work", "conversion", "fcvtzs x0, d0", "cvttsd2si rax, xmm0"),
        ("scalar_work", None, "fcvtzs v0.4s, v0.4s", "imul rax, rcx"),
        ("flow", Flow.BRANCH, "cbz w0, #8", "jz on; .fill 6; on:"),
        ("target", 8, "cbz w0, #8", "jz on; .fill 6; on:"),
        ("flow", Flow.JUMP, "b #8", "jmp on; on:"),
        ("flow", Flow.CALL, "bl #8", "call rax"),
        ("flow", Flow.OTHER, "ret", "ret"),
    ],
)
def test_an_instruction(question, answer, for_arm, for_x86):
    assert getattr(arm(for_arm), question) == getattr(x86(for_x86), question) == answer


def test_a_pair_has_two_slots_and_a_symbol_two_halves():
    assert arm("stp q0, q1, [sp, #0x20]").vector_slots == ((32, 48), True)
    assert arm("adrp x0, #0").text("table") == "adrp x0, table"
    assert arm("add x0, x0, #0").text("table") == "add x0, x0, :lo12:table"
    assert arm("ldr q0, [x1]").text("table") == "ldr q0, [x1, :lo12:table]"


def test_only_the_simulator_needs_the_x86_decoder():
    program = """
import importlib, pkgutil, sys
sys.modules["iced_x86"] = None
import lanescope
simulating = (
    "engine.runtime.decoding.x86 engine.sim.x86 profiler.recorders.simulation profiler.targets.sim"
    " profiler.targets.halide.sim profiler.targets.halide.execution base.system.windows resources"
    " profiler.recorders.instruction_costs"
)
for module in pkgutil.walk_packages(lanescope.__path__, "lanescope.", lambda name: None):
    if not module.name.removeprefix("lanescope.").startswith(tuple(simulating.split())):
        importlib.import_module(module.name)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
