"""Calibration, against a simulated host whose true figures are known. No test reads a live time."""

import itertools
import math
import os
from contextlib import nullcontext

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.engine.machines.files import FileEntry
from lanescope.engine.sim.x86.calibration import bench, core, hierarchy, host, topology
from lanescope.engine.sim.x86.calibration.instructions import FormMeter, form_in
from lanescope.engine.sim.x86.calibration.samples import Chain, Sample, parse
from lanescope.engine.sim.x86.model.forms import form_of
from lanescope.engine.sim.x86.native import assemble, host_features

from tests.support.findings import Case
from tests.support.x86 import PAPER, SimulatedBench, needs_avx2, paper_machine

pytestmark = needs_avx2


def values(entry):
    return {key: found.value for key, found in entry.items()}


def test_forms_are_measured_as_they_truly_are():
    truth = paper_machine("""
        [forms]
        "vpminsw ymm, ymm, ymm" = { latency = 2, units = "V0 V3" }
        "shld r64, r64, imm" = { latency = 4, units = "I0 I1", uops = 2, slots = 3 }
        "vdivpd ymm, ymm, ymm" = { latency = 19, units = "D1", busy = 9 }
    """)
    meter = FormMeter(SimulatedBench(truth, iterations=6), paper_machine())
    meter.recall_probes()
    texts = [
        "vpminsw ymm0, ymm1, [rax]",
        "shld rax, rcx, 3",
        "vdivpd ymm0, ymm1, ymm2",
        "mov eax, ecx",
    ]
    assert [values(entry) for entry in meter.measure(list(map(form_in, texts))).values()] == [
        {"latency": 2, "units": "V0 V3"},
        {"latency": 4, "units": "I0 I1", "uops": 2, "slots": 3},
        {"latency": 19, "units": "D1", "busy": 9},
        {"latency": 0, "units": ""},
    ]


def test_a_form_is_measured_until_two_results_agree(monkeypatch):
    steady, wavering = map(form_in, ("vpavgb ymm0, ymm1, ymm2", "vpavgw ymm0, ymm1, ymm2"))
    results = {steady.name: ["V0", "V0"], wavering.name: ["V1", "V2", "V2"]}
    meter = FormMeter(SimulatedBench(paper_machine()), paper_machine())
    monkeypatch.setattr(meter, "measure", lambda fs: {f.name: results[f.name].pop(0) for f in fs})
    assert list(meter.measure_until_agreed([steady, wavering]).values()) == ["V0", "V2"]


def test_widths_and_shared_ports_are_found():
    truth = paper_machine(
        "core = { vector_units = 3, shared_units = 2 }\nload_store.load_ports = 3"
    )
    assert core.widths(SimulatedBench(truth, iterations=4)) == {
        "core.dispatch_width": 8,
        "core.integer_units": 4,
        "core.vector_units": 3,
        "core.shared_units": 2,
        "load_store.load_ports": 3,
        "load_store.vector_load_ports": 2,
        "load_store.store_ports": 1,
        "load_store.vector_store_ports": 1,
    }


@pytest.mark.parametrize(
    ("text", "name", "family"),
    [
        ("vpaddw ymm0, ymm1, [rax]", "vpaddw ymm, ymm, ymm", "vector integer"),
        (
            "vfmadd231ps zmm0 {k1}, zmm1, [rax] {1to16}",
            "vfmadd231ps zmm, zmm, zmm {k}",
            "float multiply-add",
        ),
        ("vpmovzxbw ymm0, [rax]", "vpmovzxbw ymm, m128", "lane shuffle"),
        ("vbroadcastss ymm0, [rax]", "vbroadcastss ymm, m32", "broadcast load"),
        ("lea rax, [rbx + 4 * rcx + 8]", "lea r64, [base+index*scale+offset]", "integer"),
        ("shl rax, 3", "shl r64, imm", "integer shift"),
        ("lock add [rax], ecx", "atomic", "atomic"),
        ("kmovw k1, eax", "kmovw k, r32", "integer to vector"),
    ],
)
def test_forms_are_named(text, name, family):
    assert form_of(parse(text))[:2] == (name, family)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "add eax, 100000",
            "idiv r9",
            "idiv cl",
            "div bh",
            "mul rcx",
            "mulx rax, rbx, [rcx]",
            "shl rdx, cl",
        ),
        *("setl ah", "movsx eax, bh", "vpextrb [rax + rcx], xmm1, 3", "vcvtsi2ss xmm0, xmm1, eax"),
        *(
            "vpgatherqd xmm0, [rax + 8 * ymm1], xmm2",
            "vpmaskmovd [rsp], ymm1, ymm0",
            "lea eax, [rip + 5]",
        ),
        *("blendvps xmm1, xmm2", "vblendvps ymm0, ymm1, [rax], ymm3", "vucomiss xmm0, xmm1"),
    ],
)
def test_odd_instructions_can_be_run_alone(text):
    sample = Sample(form_in(text).sample)
    chain = sample.chain() or Chain(b"")
    body = b"".join(map(sample.independent, range(20))) + chain.setup + chain.code * 16
    assert sample.can_run_alone
    assert bench.NativeBench().routine(bench.BenchLoop(body)).ticks(3) > 0


@pytest.mark.parametrize(
    "text", ["cpuid", "vldmxcsr [rax]", "fsqrt", "repne scasb", "adc rax, rcx"]
)
def test_others_are_left_to_their_family(text):
    entry = FormMeter(SimulatedBench(paper_machine()), paper_machine()).measure([form_in(text)])
    assert {found.basis for found in entry[form_in(text).name].values()} == {"assumed"}


def test_a_microbenchmark_that_would_crash_is_found_out():
    texts = "nop", "ud2", "add rax, 1", "xor ecx, ecx; div ecx", "mov rax, [0]"
    loops = [bench.BenchLoop(assemble(text)) for text in texts]
    assert bench.NativeBench().faults(loops) == [False, True, False, True, True]


def test_a_form_that_this_cpu_cannot_run_is_assumed():
    form = form_in("vprotd xmm0, xmm1, 3")  # XOP, which died with AMD's Bulldozer family
    if "xop" in host_features():
        pytest.skip("this CPU has it")
    entry = FormMeter(bench.NativeBench(), paper_machine()).measure([form])[form.name]
    assert entry == {"latency": FileEntry(1), "units": FileEntry("V0 V1 V2 V3")}


def test_hyperthreads_count_as_one_core(tmp_path, monkeypatch):
    for cpu, siblings in enumerate(["0,2", "1,3", "0,2", "1,3"]):
        (tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(siblings)
    monkeypatch.setattr(topology, "_CPUS", tmp_path)
    monkeypatch.setattr(topology.os, "sched_getaffinity", lambda _: {0, 1, 2, 7})
    monkeypatch.setattr(topology, "usable_cores", lambda: 4)
    assert topology.physical_cores() == 3
    monkeypatch.setattr(topology, "usable_cores", lambda: 2)  # a quota
    assert topology.physical_cores() == 2


def test_a_hybrid_cpu_is_calibrated_on_a_performance_core(tmp_path, monkeypatch):
    for cpu, (khz, l1) in enumerate([(3_800_000, "32K"), (5_200_000, "48K"), (3_800_000, "32K")]):
        cache = {"type": "Data", "level": 1, "size": l1, "ways_of_associativity": 8}
        files = {f"cache/index0/{name}": value for name, value in cache.items()}
        for name, value in (files | {"cpufreq/cpuinfo_max_freq": khz}).items():
            (tmp_path / f"cpu{cpu}" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / f"cpu{cpu}" / name).write_text(f"{value}\n")
    monkeypatch.setattr(topology, "_CPUS", tmp_path)
    monkeypatch.setattr(topology.os, "sched_getaffinity", lambda _: {0, 1, 2})
    assert (topology.fastest_cpu(), topology.data_caches()[1].kib) == (1, 48)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_this_host_calibrates_to_a_valid_file(own_cache, monkeypatch):
    monkeypatch.setattr(bench, "ROUNDS", 2)
    monkeypatch.setattr(core, "REPEATS", 1)
    monkeypatch.setattr(hierarchy, "ROUNDS", 2)
    monkeypatch.setattr(hierarchy, "STEADY", math.inf)
    monkeypatch.setattr(host, "present_clock_ghz", lambda: 0)
    monkeypatch.setattr(bench, "is_crowded", lambda: False)
    monkeypatch.setattr(bench.NativeBench, "is_alone", lambda self: True)
    reports, used, allowed = [], set(), os.sched_getaffinity(0)
    cores = topology.physical_cores()

    def report(activity, done):
        reports.append(done)
        used.update(os.sched_getaffinity(0))

    machine = host.load_machine("host", report)
    assert (len(used), os.sched_getaffinity(0), machine.core.cores) == (1, allowed, cores)
    assert reports == sorted(reports)
    assert machine.layers.figures["core"]["clock_ghz"].basis == "measured"
    assert machine.layers.figures["pool"]["wake"].basis == "assumed"
    assert host.load_machine("host").to_text() == machine.to_text()


def test_a_calibration_that_is_stopped_leaves_the_previous_one(own_cache):
    host.host_path().parent.mkdir(parents=True)
    host.host_path().write_text(PAPER.read_text())

    def stop(activity, done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        host.recalibrate(stop)
    assert host.host_path().read_text() == PAPER.read_text()


@pytest.mark.parametrize("why", ["sharing the core", "cores busy"])
def test_a_disturbed_calibration_is_refused_and_leaves_the_previous_one(
    own_cache, monkeypatch, why
):
    host.host_path().parent.mkdir(parents=True)
    host.host_path().write_text(PAPER.read_text())
    monkeypatch.setattr(bench, "PATIENCE", 0.05)
    monkeypatch.setattr(bench, "ROUNDS", 1)
    monkeypatch.setattr(core, "REPEATS", 1)
    monkeypatch.setattr(bench, "is_crowded", lambda: True)
    monkeypatch.setattr(bench.NativeBench, "is_alone", lambda self: why == "cores busy")
    with pytest.raises(LanescopeError, match=f"too busy.*{why}"):
        host.recalibrate()
    assert host.host_path().read_text() == PAPER.read_text()


@pytest.mark.parametrize("settles", [True, False])
def test_memory_is_measured_until_it_is_steady_or_refused(monkeypatch, settles):
    def lose(self, seconds, why):
        self.waited += 1
        if self.waited > 100:
            raise bench.too_busy(why)

    monkeypatch.setattr(bench, "is_crowded", lambda: False)
    monkeypatch.setattr(bench.NativeBench, "lose", lose)
    spell = itertools.chain([20] * 40, itertools.repeat(8))
    times = spell if settles else (8 * 1.01**n for n in itertools.count())
    trials = dict.fromkeys(hierarchy._WATCHED, lambda: 5) | {"memory read": lambda: next(times)}
    with nullcontext() if settles else pytest.raises(bench.TooBusy, match="keeps changing"):
        found = hierarchy.steady_cycles(bench.NativeBench(4), trials, lambda *_: None)
        assert found["memory read"] == 8


def test_the_model_takes_the_highest_clock_seen_and_memory_gets_no_faster(own_cache, monkeypatch):
    slow = paper_machine("core.clock_ghz.measured = 2.0").to_text()
    monkeypatch.setattr(host, "calibrate", lambda *_: slow)
    found = []
    for ghz in (2.02, 2.5, 1.5):
        monkeypatch.setattr(host, "present_clock_ghz", lambda ghz=ghz: ghz)
        machine = host.load_machine("host")
        found.append((machine.core.clock_ghz, machine.memory.latency, machine.memory.read_rate))
    assert found == [(2, 200, 8), (2.5, 250, 6.4), (2.5, 250, 6.4)]

    host.host_path().write_text(paper_machine("core.clock_ghz = 1.0").to_text())
    assert host.load_machine("host").core.clock_ghz == 1  # the user's own figure


def test_a_busy_machine_is_still_simulated_and_says_on_what(own_cache, monkeypatch, tmp_path):
    def refuse(*_):
        raise bench.too_busy("it is shared")

    monkeypatch.setattr(host, "calibrate", refuse)
    monkeypatch.setattr(host, "measure_forms", refuse)
    text = "f[x] = hl.sqrt(data(64)[x])\nf.realize([64])"
    recording = Case(tmp_path, text, "sim").recording
    assert recording.facts["machine"].startswith(host.stand_in_machine().name)
    assert any("too busy to be calibrated" in note for note in recording.notes)
    assert not host.host_path().exists()

    host.host_path().write_text(PAPER.read_text())
    recording = Case(tmp_path, text, "sim").recording
    assert recording.cycles and any("some new instructions" in note for note in recording.notes)


def test_the_host_and_each_form_are_measured_once(own_cache, monkeypatch, tmp_path):
    measured = []

    def measure_forms(machine, forms, progress):
        measured.extend(form.name for form in forms)
        return {
            f.name: {"latency": FileEntry(7, "measured"), "units": FileEntry("V1")} for f in forms
        }

    monkeypatch.setattr(host, "calibrate", lambda *_: measured.append("all") or PAPER.read_text())
    monkeypatch.setattr(host, "measure_forms", measure_forms)
    (tmp_path / "mine.toml").write_text('base = "host"\nl1.kib = 16')
    form = form_in("vpavgb ymm0, ymm1, ymm2")
    for machine in [host.load_machine(name) for name in ("host", str(tmp_path / "mine.toml"))]:
        machine.learn([form])
        assert machine.timing(form).latency == 7
    assert measured == ["all", form.name]

    host.host_path().write_text("[core")
    with pytest.raises(LanescopeError, match="lanescope machine --calibrate"):
        host.load_machine("host")
    assert host.recalibrate().core.window == 256


@pytest.mark.parametrize(
    ("vendor", "features", "name", "width"),
    [
        ("GenuineIntel", {"avx512bw", "avx512fp16"}, "emerald_rapids", 6),
        ("GenuineIntel", {"avx512bw"}, "skylake", 4),
        ("AuthenticAMD", {"avx512bw"}, "zen4", 6),
        ("AuthenticAMD", set(), "zen3", 6),
    ],
)
def test_the_nearest_shipped_machine_stands_in(monkeypatch, vendor, features, name, width):
    monkeypatch.setattr(host, "cpu_vendor", lambda: vendor)
    monkeypatch.setattr(host, "host_features", lambda: features)
    machine = host.stand_in_machine.__wrapped__()
    assert (machine.name, machine.core.dispatch_width) == (name, width)
