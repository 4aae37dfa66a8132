"""Microbenchmarks for the core: widths, the sizes of its queues, branches, loads and stores."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile

from ....machines.files import FileEntry
from ..native import assemble
from ..simulation import Progress
from .bench import NOP, Bench, BenchLoop

REPEATS = 3  # a size that is read from a knee can slip a step
_COPIES = 96
_TAPS = (2, 3, 4, 5)
_ROWS = (2, 3, 4, 5, 6)
_SIZES = [round(16 * 2 ** (step / 6)) for step in range(35)]  # up to 813
_LONG_NOP = b"\x66\x0f\x1f\x44\x00\x00"  # as long as a typical vector instruction
_LONG_ZEROING = b"\xc4\xc1\x31\xef\xc9"  # vpxor xmm1, xmm9, xmm9, for where nops fuse


def measure_core(bench: Bench, progress: Progress) -> dict[str, FileEntry]:
    """By the names of their keys, such as `core.window`."""
    steps = {
        "widths": widths,
        "queues": queues,
        "predicted stores": predicted_forwarding,
        "branches": branches,
        "the front end": front_end,
        "loads and stores": loads_and_stores,
        "512-bit vectors": wide_accesses,
    }
    found: dict[str, list[float]] = defaultdict(list)
    for index, (name, step) in enumerate([*steps.items()] * REPEATS):
        progress(name, index / len(steps) / REPEATS)
        for key, value in step(bench).items():
            found[key].append(value)
    return {key: FileEntry(statistics.median_high(own), "measured") for key, own in found.items()}


def _each(bench: Bench, texts: dict[str, str]) -> dict[str, float]:
    """The cycles of each piece of assembly, where `\\i` counts its copies."""
    numbers = ", ".join(map(str, range(_COPIES)))
    loops = [BenchLoop(assemble(f".irp i, {numbers}\n{text}\n.endr")) for text in texts.values()]
    return {name: cycles / _COPIES for name, cycles in zip(texts, bench.cycles(loops), strict=True)}


def _nops(bench: Bench, count: int = 1) -> str:
    return f".byte {', '.join(map(str, bench.nop * count))};"


def widths(bench: Bench) -> dict[str, float]:
    cycles = _each(
        bench,
        {
            "core.dispatch_width": _nops(bench, 2),
            "core.integer_units": "cmp r12, r13; cmp r12, r13",
            "core.vector_units": "vpor ymm0, ymm14, ymm15; vpaddd ymm1, ymm14, ymm15",
            "load_store.load_ports": r"mov eax, [r14 + 16 * \i]; mov ebx, [r14 + 16 * \i + 8]",
            "load_store.vector_load_ports": r"vmovaps xmm0, [r14 + 16 * \i];" * 2,
            "load_store.store_ports": r"mov [r14 + 16 * \i], r12; mov [r14 + 16 * \i + 8], r12",
            "load_store.vector_store_ports": r"vmovaps [r14 + 16 * \i], xmm0;" * 2,
        },
    )
    found: dict[str, float] = {name: max(round(2 / time), 1) for name, time in cycles.items()}
    integer, vector = int(found["core.integer_units"]), int(found["core.vector_units"])
    mix = "cmp r12, r13;" * integer + "vpor ymm0, ymm14, ymm15;" * vector
    together = round((integer + vector) / _each(bench, {"mix": mix})["mix"])
    # Where the mix fills the dispatch width, any sharing of ports is hidden, and matters little.
    is_hidden = together >= found["core.dispatch_width"] > integer
    found["core.shared_units"] = (
        0 if is_hidden else max(0, min(integer, vector, integer + vector - together))
    )
    return found


def queues(bench: Bench) -> dict[str, float]:
    """Two slow chains overlap until the fillers between them no longer fit in some queue."""
    fillers = {
        # Nops that fuse also share places in the window.
        "core.window": _nops(bench) if bench.nop == NOP else "vpxor xmm2, xmm9, xmm9",
        "core.vector_registers": "vpor ymm2, ymm14, ymm15",
        "core.vector_scheduler": "vpor ymm2, ymm{0}, ymm15",
        "core.integer_scheduler": "cmp r{1}, r13",
        "load_store.store_queue": "mov [r14], r12",
    }
    links = 16  # long enough that issuing the fillers takes less time than the chain

    def half(filler: str, count: int, chain: int) -> bytes:
        slow = assemble(f"vsqrtsd xmm{chain}, xmm{chain}, xmm{chain}") * links
        slow += assemble(f"vmovq r{8 + chain}, xmm{chain}")
        return slow + assemble(filler.format(chain, 8 + chain)) * count

    found: dict[str, float] = {}
    for name, filler in fillers.items():
        largest = {"core.window": _SIZES[-1], "core.vector_registers": 460}.get(name, 256)
        sizes = [size for size in _SIZES if size <= largest]
        loops = [BenchLoop(half(filler, size, 0) + half(filler, size, 1)) for size in [0, *sizes]]
        base, *cycles = bench.cycles(loops)
        if size := _knee(sizes, cycles, 1.5 * base):
            holds_the_chain = name not in ("core.integer_scheduler", "load_store.store_queue")
            found[name] = size + holds_the_chain * links // 2
    if scheduler := found.get("core.vector_scheduler"):
        beyond = _waiting_vector_operations(bench) - scheduler
        found["core.vector_queue"] = beyond if beyond > scheduler / 4 else 0
    return found


def _waiting_vector_operations(bench: Bench) -> int:
    """An integer chain overlaps a slow vector one, until too many wait between them."""
    slow, filler = assemble("vsqrtsd xmm0, xmm0, xmm0") * 16, assemble("vpor ymm2, ymm0, ymm15")
    integers = assemble("imul rax, rax") * 60 + assemble("lfence")  # 180 cycles
    sizes = [size for size in _SIZES if size <= 256]
    base, *cycles = bench.cycles([BenchLoop(slow + filler * n + integers) for n in [0, *sizes]])
    return _knee(sizes, cycles, base + 120) or 0


def predicted_forwarding(bench: Bench) -> dict[str, float]:
    """A running sum through memory. The loop is short, as a predictor holds few pairs."""
    trips = 256
    text = """
        mov edx, 1
        1: movzx esi, word ptr [r14 + 4 * rdx - 4]; add esi, r13d; mov [r14 + 4 * rdx], si
        inc edx; cmp edx, {trips}; jbe 1b"""
    narrow = text.format(trips=trips)
    whole = narrow.replace("movzx esi, word ptr", "mov esi,").replace("], si", "], esi")
    usual, paired = bench.cycles([BenchLoop(assemble(each)) for each in (narrow, whole)])
    is_predicted = paired < usual / 2
    return {"load_store.predicted_forward": max(0, int(paired / trips - 1)) if is_predicted else -1}


def _knee(sizes: Sequence[int], cycles: Sequence[float], limit: float) -> int | None:
    """The size beyond which it always takes longer than `limit`."""
    below = [index for index, time in enumerate(cycles) if time < limit]
    if not below or below[-1] == len(sizes) - 1:
        return None
    return (sizes[below[-1]] + sizes[below[-1] + 1]) // 2


def branches(bench: Bench) -> dict[str, float]:
    # A random bit comes from a generator that outlives the trial, so no predictor can learn it.
    toss = "imul rax, rbx; add rax, r13; {} ; js 1f; nop; 1: mov [r14 + 4096], rax"
    seed = assemble("mov rax, [r14 + 4096]; mov rbx, 6364136223846793005")
    tosses = [BenchLoop(assemble(toss.format(f"test {r}, {r}")) * 4, seed) for r in ("rax", "r13")]
    trips = [8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512]
    padding = bench.nop * 23

    def nest(count: int) -> BenchLoop:
        inner = padding + assemble("dec ecx") + b"\x75"
        return BenchLoop(assemble(f"mov ecx, {count}") + inner + bytes([255 - len(inner)]))

    loops = [*tosses, *map(nest, trips)]
    random, steady, *nests = bench.cycles(loops)
    # Half are wrong. Fastest trials are the lucky ones, where it is nearer 45%. The next branch
    # takes five cycles from issue to its end.
    penalty = (random - steady / 2) / 4 / 0.45 - 5
    iteration = (nests[-1] - nests[-2]) / (trips[-1] - trips[-2])
    extras = [cycles - count * iteration for count, cycles in zip(trips, nests, strict=True)]
    # The slope's error grows with the count, so nothing beyond the first miss is believed.
    predicted = trips[: len([*takewhile(lambda extra: extra < extras[0] + penalty / 2, extras)])]
    found = {"core.taken_branch": _taken_branch(bench), "core.mispredict": round(penalty)}
    return found | {"core.longest_loop": max(predicted, default=0)}


def _taken_branch(bench: Bench) -> float:
    """Only whole and half cycles are possible, and noise adds time, so it rounds down."""
    fastest = min(bench.cycles([BenchLoop(bench.nop * count) for count in range(3)]))
    return 0.5 if fastest < 0.9 else float(int(fastest + 0.1))


def front_end(bench: Bench) -> dict[str, float]:
    sizes = [512, 1024, 1536, 2048, 3072, 4096, 5120, 6144, 8192, 12288]
    filler = _LONG_NOP if bench.nop == NOP else _LONG_ZEROING
    cycles = bench.cycles([BenchLoop(filler * size) for size in sizes])
    each = [time / size for time, size in zip(cycles, sizes, strict=True)]
    found: dict[str, float] = {"core.decode_width": round(1 / each[-1], 1)}
    short = range(3, 24)  # with the branch; the first that takes two whole cycles needs two fetches
    cycles = bench.cycles([BenchLoop(bench.nop * (size - 1)) for size in short])
    found["core.fetch_width"] = max(
        (n for n, t in zip(short, cycles, strict=True) if t < 1.93), default=0
    )
    if size := _knee(sizes, each, (min(each) + each[-1]) / 2):
        found["core.op_cache"] = size
    nops = _nops(bench, 3)
    adding = {a: f"{nops} vpaddd ymm0, ymm1, [{a}]" for a in ("r14", "r14 + rdx")}
    plain, indexed = _each(bench, adding).values()
    found["core.indexed_slots"] = int(indexed > 1.15 * plain)  # five slots against four
    return found


def _neighbours(taps: int, size: int = 32) -> str:
    """A stencil's loads for one line. All taps but one cross into the next line once."""
    offsets = [part + 4 * tap for part in range(0, 64, size) for tap in range(taps)]
    register = "zmm0" if size == 64 else "ymm0"
    return ";".join(rf"vmovups {register}, [r14 + 64 * \i + {offset}]" for offset in offsets)


def _column_sum(rows: int) -> str:
    first, *others = (rf"[r14 + 64 * \i + {640 * row}]" for row in range(rows))
    adds = "".join(f"vpaddd zmm0, zmm0, {place};" for place in others)
    return rf"vmovaps zmm0, {first}; {adds} vmovaps [r14 + 64 * \i + 10240], zmm0"


def _split_turns(cycles: dict[str, float], turn: float, turns_in_a_tap: float) -> float:
    """How well split loads pair up depends on their number, so it takes the mean."""
    extra = [cycles[f"{taps} taps"] / turn - turns_in_a_tap * taps for taps in _TAPS]
    return round(sum(extra) / sum(taps - 1 for taps in _TAPS), 1)


def loads_and_stores(bench: Bench) -> dict[str, float]:
    cycles = _each(
        bench,
        {
            "integer": "mov rdx, [r14 + rdx]",
            "vector": "vmovdqa ymm0, [r14 + 64 + rdx]; vmovd edx, xmm0",
            "there and back": "vmovd xmm0, edx; vmovd edx, xmm0",
            "forward": "mov [r14 + rdx + 128], eax; mov eax, [r14 + 4 * rdx + 128]",
            "stack_forward": "mov [rsp + 8], rax; mov rax, [rsp + 8]",
            "vector_forward": "vmovaps [r14 + 256], ymm0; vmovaps ymm0, [r14 + 256]",
            "blocked_forward": "vmovaps [r14 + 256], xmm0; vmovaps ymm0, [r14 + 256]",
            "split_store": r"vmovups [r14 + 128 * \i + 560], ymm0",
            "unaligned_store": r"vmovups [r14 + 64 * \i + 516], ymm0",
            "lone_store": r"mov [r14 + 64 * \i + 512], r12",
            "one domain": "vaddps ymm0, ymm0, ymm12; vaddps ymm0, ymm0, ymm12",
            "two domains": "vaddps ymm0, ymm0, ymm12; vpaddd ymm0, ymm0, ymm12",
            "only loads": r"mov eax, [r14 + 8 * \i];" * 6,
            "with stores": r"mov eax, [r14 + 8 * \i];" * 6 + r"mov [r14 + 8 * \i + 2048], r12;" * 2,
            **{f"{taps} taps": _neighbours(taps) for taps in _TAPS},
            "narrow load": r"vmovaps xmm0, [r14 + 16 * \i]",
            "wide load": r"vmovaps ymm0, [r14 + 32 * \i]",
            "narrow store": r"vmovaps [r14 + 16 * \i + 512], xmm0",
            "wide store": r"vmovaps [r14 + 32 * \i + 512], ymm0",
        },
    )
    found: dict[str, float] = {
        "l1.latency": round(cycles["integer"]),
        "load_store.vector_latency": round(cycles["vector"] - cycles["there and back"] / 2),
    }
    found["core.bypass"] = round((cycles["two domains"] - cycles["one domain"] / 2 - 1) / 2)
    found["load_store.stores_need_load_port"] = int(
        cycles["with stores"] > 1.2 * cycles["only loads"]
    )
    found["load_store.split_load"] = _split_turns(cycles, cycles["narrow load"], 2)
    rounders: dict[str, Callable[[float], float]] = {
        "forward": round,
        "store": lambda t: round(t, 1),
    }
    for name, time in cycles.items():
        if " " not in name and (rounder := rounders.get(name.rpartition("_")[2])):
            found[f"load_store.{name}"] = rounder(time)
    for kind in ("load", "store"):
        is_halved = cycles[f"wide {kind}"] > 1.7 * cycles[f"narrow {kind}"]
        found[f"load_store.{kind}_bytes"] = 16 if is_halved else 32
    return found


def wide_accesses(bench: Bench) -> dict[str, float]:
    """In a batch of their own, as a core may need a while to wake its upper lanes."""
    if not bench.has_wide:
        return {}
    cycles = _each(
        bench,
        {
            "narrow load": r"vmovaps xmm0, [r14 + 16 * \i]",
            "wide load": r"vmovaps zmm0, [r14 + 64 * \i]",
            "narrow store": r"vmovaps [r14 + 16 * \i + 512], xmm0",
            "wide store": r"vmovaps [r14 + 64 * \i + 512], zmm0",
            "split store": r"vmovups [r14 + 64 * \i + 516], zmm0",
            "forward": "vmovaps [r14 + 256], zmm0; vmovaps zmm0, [r14 + 256]",
            "split forward": "vmovups [r14 + 264], zmm0; vmovups zmm0, [r14 + 264]",
            **{f"{rows} rows": _column_sum(rows) for rows in _ROWS},
            "narrow work": "vpaddd ymm0, ymm14, ymm15",
            "wide work": "vpaddd zmm0, zmm14, zmm15",
            **{f"{taps} taps": _neighbours(taps, 64) for taps in _TAPS},
        },
    )
    turns = {
        kind: 2 if cycles[f"wide {kind}"] > 1.7 * cycles[f"narrow {kind}"] else 1
        for kind in ("load", "store")
    }
    turn = cycles["wide load"] / turns["load"]
    ports = round(1 / turn)
    beyond_loads = [cycles[f"{rows} rows"] * ports - rows * turns["load"] for rows in _ROWS]
    return {
        "load_store.load_bytes": 64 // turns["load"],
        "load_store.store_bytes": 64 // turns["store"],
        "wide.load_ports": ports,
        "wide.split_load": max(0.1, _split_turns(cycles, turn, turns["load"])),
        "wide.split_store": round(cycles["split store"], 1),
        "wide.forward": round(cycles["forward"]),
        "wide.split_forward": round(cycles["split forward"]),
        "wide.store_turns": int(statistics.median(beyond_loads) > 0.3),
        "wide.halves": int(cycles["wide work"] > 1.75 * cycles["narrow work"]),
    }
