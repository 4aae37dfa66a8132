"""Traced code must do what the original does, and the trace must say where it went."""

import ctypes
import math

import numpy as np
import pytest
from iced_x86 import Decoder
from lanescope.engine.machines.cpu import PAGE
from lanescope.engine.runtime.pool import address_of as address_of_function
from lanescope.engine.sim.x86.execution import RETURNED
from lanescope.engine.sim.x86.model.accesses import Pattern
from lanescope.engine.sim.x86.native import address_of, assemble, host_features, map_memory
from lanescope.engine.sim.x86.tracer import ThreadState, Tracer
from lanescope.engine.sim.x86.translator import Translation, decode_block

from tests.support.x86 import load, needs_avx2

pytestmark = needs_avx2
needs_avx512 = pytest.mark.skipif("avx512bw" not in host_features(), reason="needs AVX-512")


def trace(code, *arguments):
    """What it returns, and the words that each access logged."""
    memory, stack = load(code) if isinstance(code, str) else code, map_memory(1 << 18)
    tracer, context, logged = Tracer(), ThreadState(), []
    context.call(address_of(memory), arguments, address_of(stack) + stack.size, RETURNED)
    while context.next_address != RETURNED:
        tracer.resume(context, [RETURNED])
        words, position = context.trace[: context.words].tolist(), 0
        while position < len(words):
            block = tracer.blocks[words[position]]
            for traced in block.instructions:
                for access in traced.accesses:
                    first = position + access.word
                    logged.append((access, words[first : first + access.words]))
            position += block.words
    return int(context.registers[0]), logged[:-1]  # the last is the return address


PROGRAMS = {
    "flags live across a load and a block": """
        xor eax, eax; mov ecx, 70000; stc
        1: adc rax, [rdi]; jmp 2f; 2: dec ecx; jnz 1b; ret""",
    "the borrowed registers form an address": """
        mov rax, rdi; mov ecx, 2
        mov rcx, [rax + 8 * rcx - 8]; add rcx, [rax]; mov rax, rcx; ret""",
    "the red zone survives": "mov [rsp - 8], rsi; mov rax, [rdi]; add rax, [rsp - 8]; ret",
    "constants beside the code": """
        mov rsi, [rip + 1f]; lea rax, [rip + 1f]; add rsi, [rax + 8]; imul rax, [rip + 1f], 3
        add rax, rsi; cmp qword ptr [rip + 1f], 5; sete al; ret; 1: .quad 5, 700""",
    "calls, returns and jump tables": """
        xor eax, eax; mov ecx, 9
        1: call 3f; lea rdx, [rip + 3f]; call rdx; push rdx; call [rsp]; pop rdx
        lea rdx, [rip + 2f]; jmp rdx; ud2
        2: loop 1b; jrcxz 4f; ud2
        3: lea rax, [2 * rax + rcx]; 4: ret""",
    "vectors outlive a full trace": """
        vpbroadcastq ymm7, [rdi]; vpxor ymm0, ymm0, ymm0; mov ecx, 100000
        1: vpaddq ymm0, ymm0, ymm7; dec ecx; jnz 1b
        vextracti128 xmm0, ymm0, 1; vmovq rax, xmm0; vzeroupper; ret""",
    "a block longer than the limit and a page": "xor eax, eax;"
    + "add rax, [rdi + 8];" * 1500
    + "ret",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_traced_code_returns_what_the_original_does(name):
    data, memory = np.array([2**62 + 12345, -77, 5], np.int64), load(PROGRAMS[name])
    original = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(address_of(memory))
    assert trace(memory, address_of(data), 11)[0] == original(address_of(data), 11)


def test_addresses_are_the_real_ones():
    data = np.zeros(64, np.int64)
    base = address_of(data)
    code = """mov r9d, 3
        1: mov rax, [rdi + 8 * r9 + 16]; mov [rdi - 8 + 8 * r9], eax; dec r9; jnz 1b; ret"""
    found = [(a.writes, a.size, words[0] - base) for a, words in trace(code, base)[1]]
    assert found == [x for n in (3, 2, 1) for x in ((False, 8, 8 * n + 16), (True, 4, 8 * n - 8))]


def test_a_call_into_libm_is_traced():
    power = address_of_function(ctypes.CDLL("libm.so.6").pow)
    values = np.array([1.7, 2.9])
    code = """push rax; vmovsd xmm0, [rdi]; vmovsd xmm1, [rdi + 8]; call rsi
        pop rax; vmovq rax, xmm0; ret"""
    result, logged = trace(code, address_of(values), power)
    assert np.int64(result).view(np.float64) == math.pow(1.7, 2.9)
    assert len(logged) > 10  # its tables and constants


@pytest.mark.parametrize("size", [3, 100, 5000, 300_000])
def test_memset_logs_every_byte_that_it_writes(size):
    data, written = map_memory(size + PAGE), np.zeros(size + PAGE, bool)
    base, memset = address_of(data), address_of_function(ctypes.CDLL(None).memset)
    for access, words in trace("jmp rcx", base + 1, 7, size, memset)[1]:
        count = {Pattern.COUNTED: words[-1], Pattern.MASKED: words[-1].bit_count()}
        if access.writes and 0 <= (first := words[0] - base) < data.size:
            written[first : first + access.size * count.get(access.pattern, 1)] = True
    assert (data[1 : size + 1] == 7).all()
    assert np.array_equal(written, data == 7)


@pytest.mark.parametrize(
    ("gather", "lanes"),
    [
        (
            "vmovdqu ymm1, [rsi]; vmovdqu ymm2, [rdx]; vpgatherdd ymm0, [rdi + 4 * ymm1 + 8], ymm2",
            8,
        ),
        pytest.param(
            "vmovdqu32 zmm17, [rsi]; vmovdqu32 zmm2, [rdx]; vptestmd k3, zmm2, zmm2;"
            " vpgatherdd zmm0 {k3}, [rdi + 4 * zmm17 + 8]",
            16,
            marks=needs_avx512,
        ),
    ],
)
def test_a_gather_logs_its_indices_and_its_mask(gather, lanes):
    table, indices = np.arange(100, dtype=np.int32), np.arange(16, dtype=np.int32) * 5 - 2
    mask = -np.array([1, 0, 1, 1] * 4, np.int32)
    code = f"{gather}; vmovd eax, xmm0; vzeroupper; ret"
    result, logged = trace(code, *map(address_of, (table, indices, mask)))
    access, (base, bits, *words) = logged[-1]
    assert (result, access.elements, base) == (0, lanes, address_of(table) + 8)
    assert bits == 0xDDDD % 2**lanes
    assert np.array(words).view(np.int32).tolist() == indices[:lanes].tolist()


@needs_avx512
def test_mask_registers_outlive_a_full_trace():
    data = np.zeros(64, np.uint8)
    code = """
        mov rax, 0x8000000100000006; kmovq k5, rax; vpternlogd zmm20, zmm20, zmm20, 255
        mov ecx, 100000; 1: dec ecx; jnz 1b
        vmovdqu8 [rdi] {k5}, zmm20; vzeroupper; ret"""
    ((_, words),) = trace(code, address_of(data))[1]
    assert words[1] % 2**64 == 0x8000000100000006
    assert np.flatnonzero(data).tolist() == [1, 2, 32, 63]


@pytest.mark.parametrize(
    ("instruction", "shape", "logging"),
    [
        ("vmovdqu8 [rdi + 128] {k5}, zmm20", (Pattern.MASKED, 1, 64), ["kmovq rax,k5"]),
        ("vmovdqu16 zmm1 {k1} {z}, [rdi + 128]", (Pattern.MASKED, 2, 32), ["kmovd eax,k1"]),
        ("vpmovdb [rdi + 128] {k2}, zmm3", (Pattern.MASKED, 1, 16), ["kmovw eax,k2"]),
        ("vaddps zmm0, zmm1, [rdi + 128] {1to16}", (Pattern.PLAIN, 4, 1), []),
        (
            "vpgatherdd zmm0 {k3}, [rdi + 4 * zmm17 + 128]",
            (Pattern.SCATTERED, 4, 16),
            ["kmovw eax,k3", "vmovups [rcx-48h],zmm17"],
        ),
        (
            "vscatterdpd [rdi + 8 * ymm21 + 128] {k1}, zmm0",
            (Pattern.SCATTERED, 8, 8),
            ["kmovw eax,k1", "vmovups [rcx-28h],ymm21"],
        ),
    ],
)
def test_avx512_is_instrumented_on_any_host(instruction, shape, logging):
    memory = load(f"{instruction}; ret")
    block = decode_block(0, address_of(memory))
    (access,) = block.instructions[0].accesses
    assert (access.pattern, access.size, access.elements) == shape
    code = bytes(Translation(block, 0, 0, 0, 0).code)
    lines = [str(one) for one in Decoder(64, code)]
    assert {"lea rax,[rdi+80h]", *logging} <= set(lines)
    assert assemble(instruction) in code
