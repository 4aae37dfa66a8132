"""The AVX-512 path, checked on any host: what the compiler emits, its timing and calibration."""

import runpy
import sys
from pathlib import Path

import lanescope.halide as hl
import pytest
from iced_x86 import Decoder, InstructionInfoFactory, MemorySizeExt, OpKind, Register, RegisterExt
from lanescope.engine.runtime.compiled import compile_pipeline
from lanescope.engine.runtime.disassembly import disassemble_compiled
from lanescope.engine.runtime.isa import Isa, host_isa
from lanescope.engine.sim.x86.calibration import core
from lanescope.engine.sim.x86.calibration.bench import SCRATCH_BYTES
from lanescope.engine.sim.x86.calibration.instructions import FormMeter, form_in
from lanescope.engine.sim.x86.calibration.mixes import COPIES
from lanescope.engine.sim.x86.calibration.samples import Sample
from lanescope.engine.sim.x86.model.accesses import WRITES, Pattern, find_accesses
from lanescope.engine.sim.x86.model.forms import form_of, mnemonic_of
from lanescope.engine.sim.x86.model.layout import (
    COMPUTED,
    FIRST_MASK,
    FIRST_VECTOR,
    FLAGS,
    LOADED,
    SOURCES,
)
from lanescope.engine.sim.x86.native import assemble
from lanescope.engine.sim.x86.translator import BasicBlock, Traced, Translation, encode
from lanescope.engine.sim.x86.uops import UopDecoder
from lanescope.halide.internal import call_of

from tests.support.languages import EXAMPLES
from tests.support.x86 import (
    SimulatedBench,
    cycles_an_iteration,
    needs_avx2,
    paper_machine,
    skip_avx512,
)

pytestmark = needs_avx2
SERVER = Path(__file__).with_name("server.toml")
_SKYLAKE = """sse sse2 sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi bmi2 lzcnt
    avx512f avx512cd avx512bw avx512dq avx512vl"""
_ICELAKE = f"{_SKYLAKE} avx512vbmi avx512vbmi2 avx512ifma avx512vnni avx512bitalg gfni"
CPUS = {
    "skylake-avx512": _SKYLAKE,
    "icelake-server": _ICELAKE,
    "sapphirerapids": f"{_ICELAKE} avx512bf16 avx512fp16 avxvnni",
    "znver4": f"{_ICELAKE} avx512bf16",
}
WORKLOADS = "blur sharpen matmul equalize column_scan tile_metric conv_relu corners demosaic"
SCRIPTS = [EXAMPLES / f"{name}.py" for name in [*WORKLOADS.split(), "pyramid"]]
SCRIPTS += sorted((Path(__file__).parents[4] / "benchmarks" / "pipelines").glob("*.py"))

# What each reads and writes, and the bytes of its access. `z` is a vector, and `m` marks a mask.
BY_HAND = {
    "vpternlogd zmm31, zmm16, [rdi + 8128], 150": ("rdi z16 z31", "z31", 64),
    "vpermt2w zmm17 {k2}, zmm30, [rdi + 2 * rcx - 64]": ("rdi rcx k2 z17 z30", "z17", 64),
    "vfmadd231ps zmm1 {k1} {z}, zmm2, [rdi + 4] {1to16}": ("rdi k1 z1 z2", "z1", 4),
    "vaddps zmm1 {k1} {z}, zmm2, zmm3": ("k1 z2 z3", "z1", 0),
    "vaddps zmm1 {k1}, zmm2, zmm3, {rz-sae}": ("k1 z1 z2 z3", "z1", 0),
    "vmovups zmm20 {k7}, [rdi + rcx]": ("rdi rcx k7 z20", "z20", 64),
    "vmovdqu8 ymm20 {k7} {z}, [rdi + 32]": ("rdi k7", "z20", 32),
    "vmovdqu16 [rdi + rcx] {k3}, zmm29": ("rdi rcx k3 z29", "", 64),
    "vpmovuswb [rdi + 96], zmm18": ("rdi z18", "", 32),
    "vpmovqb [rdi + 8] {k1}, zmm18": ("rdi k1 z18", "", 8),
    "vcvtps2ph [rdi], zmm18, 4": ("rdi z18", "", 32),
    "vextracti64x4 [rdi + 32], zmm19, 1": ("rdi z19", "", 32),
    "vbroadcasti32x4 zmm21, [rdi + 16]": ("rdi", "z21", 16),
    "vpbroadcastw zmm21, ecx": ("rcx", "z21", 0),
    "vpcmpub k1 {k2}, zmm22, [rdi], 1": ("rdi k2 z22", "k1", 64),
    "vpcompressd [rdi] {k1}, zmm4": ("rdi k1 z4", "", 64),
    "vpgatherdd zmm0 {k3}, [rdi + 4 * zmm17]": ("rdi k3 z0 z17", "k3 z0", 64),
    "vgatherqps ymm0 {k3}, [rdi + 4 * zmm17]": ("rdi k3 z0 z17", "k3 z0", 32),
    "vscatterdpd [rdi + 8 * ymm21] {k1}, zmm5": ("rdi k1 z21 z5", "k1", 64),
    "vpxord zmm25, zmm25, zmm25": ("", "z25", 0),
    "vpmovm2b zmm26, k4": ("k4", "z26", 0),
    "vpmovw2m k4, zmm26": ("z26", "k4", 0),
    "kunpckdq k1, k2, k3": ("k2 k3", "k1", 0),
    "kortestw k1, k2": ("k1 k2", "flags", 0),
    "kmovq [rdi], k6": ("rdi k6", "", 8),
    "kmovd ecx, k6": ("k6", "rcx", 0),
    "vaddph zmm1, zmm2, [rdi + 2] {1to32}": ("rdi z2", "z1", 2),
}
_NUMBERS = {"rcx": 1, "rdi": 7, "flags": FLAGS}
_NUMBERS |= {f"z{n}": FIRST_VECTOR + n for n in range(32)}
_NUMBERS |= {f"k{n}": FIRST_MASK + n for n in range(8)}


def server(changes=""):
    return paper_machine(changes, SERVER)


def emitted(script, cpu):
    built = runpy.run_path(str(script))["build"]("cpu")
    pipeline, arrays, values = call_of(*built)
    isa = Isa(host_isa().triple, cpu, frozenset(CPUS[cpu].split()))
    return compile_pipeline(pipeline, [array.shape for array in arrays], values, isa)


def block_of(instruction, code=None):
    info = InstructionInfoFactory().info(instruction)
    accesses = find_accesses(instruction, info, 1)
    traced = Traced(instruction, info, accesses, code or encode(instruction))
    return BasicBlock(0, 0, [traced], 1 + sum(access.words for access in accesses))


def address_in(instruction):
    index = Register.NONE if instruction.is_vsib else instruction.memory_index
    scale = instruction.memory_index_scale if index else 1
    return instruction.memory_base, index, scale, instruction.memory_displacement % 2**32


def check_tracing(block):
    original, _, accesses, _ = block.instructions[0]
    copy = list(Decoder(64, bytes(Translation(block, 0, 0, 0, 0).code)))
    assert not any(one.is_invalid for one in copy)
    assert original.code in [one.code for one in copy]
    if accesses and not original.is_ip_rel_memory_operand:
        logged = [one for one in copy if str(one).startswith("lea rax")]
        assert list(map(address_in, logged)) == [address_in(original)], str(original)
    for access in accesses:
        elements = 1 if access.pattern == Pattern.SCATTERED else access.elements
        assert access.size * elements == MemorySizeExt.size(original.memory_size), str(original)


def dataflow(block):
    """The registers that its operations wait for, and those that they write."""
    uops = UopDecoder(server()).cut_block(block, [form_of(block.last)])
    assert all(len(uop.sources) <= SOURCES for uop in uops), str(block.last)
    sources = {source for uop in uops for source in uop.sources}
    results = {result for uop in uops for result in uop.results[:2]}
    return sources - {LOADED, COMPUTED}, results - {LOADED, COMPUTED}


def check_microbenchmarks(form):
    """They must be valid, keep to the scratch memory, and leave the loop's own registers alone."""
    sample = Sample(form.sample)
    assert sample.can_run_alone, form.name
    code = b"".join(map(sample.independent, range(COPIES))) + (sample.chain() or [b""])[0]
    kept = {Register.RSP, Register.R12, Register.R13, Register.R14, Register.R15, Register.ZMM12}
    names = set()
    for one in Decoder(64, code):
        assert not one.is_invalid, form.name
        info = InstructionInfoFactory().info(one)
        written = [used.register for used in info.used_registers() if used.access in WRITES]
        assert kept.isdisjoint(map(RegisterExt.full_register, written)), str(one)
        for used in info.used_memory():
            size, offset = MemorySizeExt.size(used.memory_size), used.displacement
            assert used.base == Register.R14 and (one.is_vsib or not used.index), str(one)
            assert offset % size == 0 and offset + size <= SCRATCH_BYTES, str(one)
        names.add(form_of(one).name)
    assert form.name in names


def check_emitted(compiled):
    """Returns the forms of its vector instructions."""
    forms, seen = {}, set()
    for line in disassemble_compiled(compiled).instructions:
        one = line.decoded._one  # iced's own record
        kinds = tuple(one.op_kind(n) for n in range(one.op_count))
        key = one.code, kinds, bool(one.op_mask), one.is_broadcast, one.memory_displ_size
        if mnemonic_of(one)[0] not in "vk" or (key := (*key, bool(one.memory_index))) in seen:
            continue
        seen.add(key)
        if one.is_ip_rel_memory_operand:
            one = one.copy()
            one.memory_displacement = 64
        block = block_of(one)
        check_tracing(block)
        sources, results = dataflow(block)
        operands = [one.op_register(n) for n, kind in enumerate(kinds) if kind == OpKind.REGISTER]
        for register in filter(RegisterExt.is_vector_register, operands):
            number = FIRST_VECTOR + RegisterExt.number(register)
            assert number in sources | results or len(set(operands[1:])) == 1, str(one)
        assert not one.op_mask or FIRST_MASK + RegisterExt.number(one.op_mask) in sources
        if (form := form_of(one)) and form.name not in forms:
            forms[form.name] = form
    return forms


@pytest.mark.parametrize(
    ("index", "script"), list(enumerate(SCRIPTS)), ids=[s.stem for s in SCRIPTS]
)
def test_what_the_compiler_emits_can_be_traced_and_measured(index, script, monkeypatch):
    monkeypatch.setitem(sys.modules, "halide", hl)
    forms = check_emitted(emitted(script, list(CPUS)[index % len(CPUS)]))
    assert forms
    for form in forms.values():
        check_microbenchmarks(form)


@pytest.mark.parametrize("text", BY_HAND)
def test_dependences_and_sizes(text):
    reads, writes, size = BY_HAND[text]
    code = assemble(text)
    block = block_of(Decoder(64, code).decode(), code)
    assert dataflow(block) == tuple({_NUMBERS[n] for n in part.split()} for part in (reads, writes))
    assert sum(access.size * access.elements for access in block.instructions[0].accesses) == size
    check_tracing(block)
    if form := form_of(block.last):
        check_microbenchmarks(form)


NARROW = "vpaddd ymm0, ymm1, ymm2;" * 11


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (NARROW + "vpaddd ymm0, ymm1, ymm2", 12 / 3),
        (NARROW + "vpaddd zmm0, zmm1, zmm2", 12 / 2),  # which closes a unit to all of them
        ("vmovaps ymm0, [rdi];" * 12, 12 / 3),
        ("vmovaps zmm0, [rdi];" * 12, 12 / 2),
        ("vmovups zmm0, [rdi + 4];" * 6, 6 * 2 / 2),
        ("vmovaps [rdi], zmm0;" * 4, 4),
        ("vmovups [rdi + 4], zmm0", 3),
        ("vpcmpgtd k1, zmm0, zmm1; vpaddd zmm0 {k1} {z}, zmm2, zmm3", 3 + 1),
        ("vpaddd ymm0, ymm1, [rdi];" * 4 + "nop;" * 19, 24 / 6),
        ("vpaddd ymm0, ymm1, [rdi + rdx];" * 4 + "nop;" * 21, 30 / 6),
    ],
)
def test_cycles_on_a_server_core(body, expected, monkeypatch):
    skip_avx512(monkeypatch)
    assert cycles_an_iteration(body, server()) == pytest.approx(expected, rel=0.03)


def test_calibration_finds_a_server_cores_ports(monkeypatch):
    """It numbers units as it meets them, which swaps the first two."""
    skip_avx512(monkeypatch)
    bench = SimulatedBench(server(), iterations=4, has_wide=True)
    meter = FormMeter(bench, server("wide.closed_unit = -1"))
    probes = meter.find_probes()
    texts = "imul r10, r12, 7", "vmulps ymm0, ymm1, ymm2", "vaddps ymm0, ymm1, ymm2"
    found = [probes[form_in(text).name]["units"].value for text in (*texts, "rorx r10, r12, 7")]
    assert found == ["I0", "V0 V1", "V0 V2", "I1 I3"]
    assert meter.find_closed_unit() == 0

    known = "".join(
        f'"{name}" = {{ latency = 1, units = "{e["units"].value}" }}\n'
        for name, e in probes.items()
    )
    meter = FormMeter(bench, server(f"wide.closed_unit = 0\n[forms]\n{known}"))
    meter.recall_probes()
    texts = "vfmadd231ps zmm0, zmm1, zmm2", "vpcmpgtd k1, zmm1, zmm2", "vpmovwb ymm0, zmm1"
    entries = meter.measure(list(map(form_in, texts))).values()
    assert [[found.value for found in entry.values()] for entry in entries] == [
        [4, "V1 V2"],
        [3, "V2"],
        [4, "V2", 2, 2],
    ]


def test_calibration_finds_what_wide_accesses_cost(monkeypatch):
    skip_avx512(monkeypatch)
    assert core.wide_accesses(SimulatedBench(server(), iterations=4, has_wide=True)) == {
        "load_store.load_bytes": 64,
        "load_store.store_bytes": 32,
        "wide.load_ports": 2,
        "wide.split_load": 1,
        "wide.split_store": 3,
        "wide.forward": server().load_store.vector_forward,
        "wide.split_forward": pytest.approx(server().load_store.vector_forward, abs=2),
        "wide.store_turns": 0,
        "wide.halves": 0,
    }


HALVED = "wide = { halves = 1, store_turns = 1, forward = 12, split_forward = 22 }"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("vpminub zmm0, zmm1, zmm2;" * 6, 6 * 2 / 4),
        ("vmovaps zmm0, [rdi];" * 4 + "vmovaps [rdi + 128], zmm1", (4 * 2 + 1) / 2),
        ("vmovaps [rdi], zmm0; vmovaps zmm0, [rdi]", 12),
        ("vmovups [rdi + 8], zmm0; vmovups zmm0, [rdi + 8]", 22),
    ],
)
def test_cycles_where_wide_vectors_go_in_halves(body, expected, monkeypatch):
    skip_avx512(monkeypatch)
    assert cycles_an_iteration(body, paper_machine(HALVED)) == pytest.approx(expected, rel=0.05)
