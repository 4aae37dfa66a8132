"""What a machine file says about a core, its caches and its instructions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....machines.cpu import CACHE_LINE
from ....machines.files import (
    FileEntry,
    Layers,
    MachineFile,
    figure,
    format_entry,
    format_header,
    format_section,
)
from .forms import FAMILIES, Form, family_of

KIND = "x86"
MOST_UNITS = 32
MOST_CHOICES = 8  # of unit, for one operation
MOST_CORES = 250


@dataclass(frozen=True)
class Core:
    clock_ghz: float = figure(0.01, 100, "billions of cycles a second")
    cores: int = figure(1, MOST_CORES, "cores that take parallel tasks")
    dispatch_width: int = figure(1, 32, "operations issued in a cycle")
    fetch_width: int = figure(1, 64, "operations fetched in a cycle; a taken branch ends the cycle")
    op_cache: int = figure(0, 1 << 20, "decoded operations that are kept")
    decode_width: float = figure(0.25, 32, "operations issued in a cycle from outside the op cache")
    window: int = figure(2, 1000, "operations in flight")
    vector_registers: int = figure(2, 1000, "vector results in flight")
    integer_scheduler: int = figure(4, 1000, "integer and memory operations waiting to start")
    vector_scheduler: int = figure(4, 1000, "vector operations waiting to start")
    vector_queue: int = figure(
        0, 1000, "more that wait to enter that scheduler, while other work issues", absent=0
    )
    integer_units: int = figure(1, MOST_CHOICES, "units I0, I1 and so on")
    vector_units: int = figure(1, MOST_CHOICES, "units V0, V1 and so on")
    shared_units: int = figure(
        0, MOST_CHOICES, "vector units that share a port with an integer one"
    )
    indexed_slots: int = figure(
        0, 1, "1 if AVX arithmetic on memory at base + index takes a further slot", absent=0
    )
    bypass: int = figure(0, 10, "extra cycles between floating-point and integer vector work")
    taken_branch: float = figure(0, 16, "least cycles from one taken branch to the next")
    mispredict: int = figure(0, 200, "cycles from a wrongly predicted branch to the next issue")
    longest_loop: int = figure(0, 1 << 20, "most iterations of a loop whose exit is predicted")


@dataclass(frozen=True)
class LoadStore:
    load_ports: int = figure(1, 6, "loads that start in a cycle")
    vector_load_ports: int = figure(1, 6, "how many of those may be vector loads")
    store_ports: int = figure(1, 4, "stores that start in a cycle")
    vector_store_ports: int = figure(1, 4, "how many of those may be vector stores")
    stores_need_load_port: int = figure(0, 1, "1 if a store's address takes a load port")
    load_bytes: int = figure(8, CACHE_LINE, "what a load port moves in a cycle")
    store_bytes: int = figure(8, CACHE_LINE, "what a store port moves in a cycle")
    vector_latency: int = figure(1, 100, "cycles of a vector load that hits L1")
    store_queue: int = figure(1, 250, "stores that have not reached the cache")
    miss_buffers: int = figure(1, 64, "lines on their way to L1")
    forward: int = figure(0, 100, "cycles from a store to a load of its value")
    predicted_forward: int = figure(
        -1, 100, "the same, where 4 or 8 bytes always come from one store; or -1", absent=-1
    )
    stack_forward: int = figure(0, 100, "the same, for a stack slot")
    vector_forward: int = figure(0, 100, "the same, for a vector")
    blocked_forward: int = figure(0, 100, "the same, where the store holds only part of the load")
    split_load: float = figure(0, 8, "further turns on a port for a load that crosses a line")
    split_store: float = figure(0, 64, "cycles to write a store that crosses a line")
    unaligned_store: float = figure(
        0, 64, "the same, where it crosses only a multiple of store_bytes"
    )
    lone_store: float = figure(
        0, 64, "cycles of a store, where each goes to another line than the last", absent=0
    )
    fill_turns: float = figure(0, 8, "turns on a load port that a line takes to enter L1", absent=0)


@dataclass(frozen=True)
class Wide:
    """What differs for vectors of 512 bits."""

    closed_unit: int = figure(
        -1, MOST_CHOICES - 1, "the vector unit that is shut while they run, or -1", absent=-1
    )
    load_ports: int = figure(0, 6, "ports that load them; 0 if as for other vectors", absent=0)
    split_load: float = figure(0, 8, "as in load_store; 0 if the same", absent=0)
    split_store: float = figure(0, 64, "as in load_store; 0 if the same", absent=0)
    forward: int = figure(0, 100, "as vector_forward; 0 if the same", absent=0)
    split_forward: int = figure(0, 100, "the same across two lines; 0 if no more", absent=0)
    store_turns: int = figure(0, 2, "turns on a load port that a store takes", absent=0)
    halves: int = figure(
        0, 1, "1 if they take two turns on a unit, and two places as a store", absent=0
    )


@dataclass(frozen=True)
class FirstCache:
    kib: int = figure(1, 1 << 12, "size")
    ways: int = figure(1, 64, "lines in a set")
    latency: int = figure(1, 100, "cycles of an integer load that hits")


@dataclass(frozen=True)
class OuterCache:
    kib: int = figure(1, 1 << 20, "size")
    ways: int = figure(1, 64, "lines in a set")
    latency: int = figure(1, 2000, "cycles of an integer load that hits")
    read_rate: float = figure(0.1, 1024, "bytes a cycle that one core can read")
    write_rate: float = figure(0.1, 1024, "bytes a cycle written back, in turn with the reads")


@dataclass(frozen=True)
class MemoryFigures:
    latency: int = figure(1, 5000, "cycles of a load that misses every cache")
    read_rate: float = figure(0.1, 1024, "bytes a cycle that one core can read")
    write_rate: float = figure(0.1, 1024, "bytes a cycle written back, in turn with the reads")
    shared_rate: float = figure(0.1, 4096, "bytes a cycle that all cores together can move")
    small_page_rate: float = figure(
        0, 1024, "as read_rate, outside huge pages; 0 if the same", absent=0
    )
    page_fault: int = figure(0, 10**6, "cycles to get a new page, and give it back", absent=0)


@dataclass(frozen=True)
class TlbFigures:
    entries: int = figure(0, 4096, "pages in the first level; 0 for no TLB", absent=0)
    latency: int = figure(0, 100, "further cycles for a page in the second level", absent=0)
    second_entries: int = figure(0, 8192, "pages in the second level", absent=0)
    walk: int = figure(0, 2000, "further cycles for a page in neither", absent=0)
    huge_walk: int = figure(
        0, 2000, "the same for each 4 KiB of a huge page; 0 if those never miss", absent=0
    )


@dataclass(frozen=True)
class PrefetchFigures:
    streams: int = figure(0, 256, "runs of neighbouring lines that are followed at once")
    start: int = figure(0, 1024, "lines of a run, after which its lead grows fast", absent=0)
    l1_lines: int = figure(0, 32, "how far ahead of a stream L1 is filled")
    l2_lines: int = figure(0, 128, "how far ahead of a stream L2 is filled")
    throttled_lines: int = figure(
        0, 128, "the same, where most streams hit in L2; 0 if as far", absent=0
    )
    strides: int = figure(0, 32, "how many steps ahead of a strided access L1 is filled")
    neighbour: int = figure(
        0, 2, "a lone miss also fetches: 1 the rest of its 128 bytes, 2 the next line", absent=0
    )


@dataclass(frozen=True)
class PoolFigures:
    wake: int = figure(0, 10**6, "cycles until another core joins a parallel loop")
    task: int = figure(0, 10**6, "cycles to claim a task")
    join: int = figure(0, 10**6, "cycles from the last task to the end of the loop")


SECTIONS: dict[str, type] = {
    "core": Core,
    "load_store": LoadStore,
    "wide": Wide,
    "l1": FirstCache,
    "l2": OuterCache,
    "l3": OuterCache,
    "memory": MemoryFigures,
    "tlb": TlbFigures,
    "prefetch": PrefetchFigures,
    "pool": PoolFigures,
}
_TIMING_LIMITS = {"latency": (0, 1000), "uops": (1, 64), "busy": (1, 60), "slots": (1, 250)}
Entry = dict[str, FileEntry]


class FormTiming(NamedTuple):
    latency: int
    units: tuple[int, ...]  # any one of them serves; none, for work done in renaming
    uops: int = 1  # turns on those units
    busy: int = 1  # cycles of each turn: more than one, on an unpipelined unit
    slots: int = 1  # of the dispatch width


class Machine:
    def __init__(self, name: str, files: Sequence[MachineFile]) -> None:
        self.name = name
        self.layers = layers = Layers(files, [*SECTIONS, "families", "forms"])
        self.core = layers.section("core", Core)
        self.load_store = layers.section("load_store", LoadStore)
        self.wide = layers.section("wide", Wide)
        self.l1 = layers.section("l1", FirstCache)
        self.l2 = layers.section("l2", OuterCache)
        self.l3 = layers.section("l3", OuterCache)
        self.memory = layers.section("memory", MemoryFigures)
        self.tlb = layers.section("tlb", TlbFigures)
        self.prefetch = layers.section("prefetch", PrefetchFigures)
        self.pool = layers.section("pool", PoolFigures)
        self._check_relations()
        self.unit_names = ["No unit"]
        self.unit_numbers: dict[str, int] = {}  # by the short names that files use
        self._by_letter: dict[str, tuple[int, ...]] = {}
        self._name_units()
        self.closed_unit = self.unit_numbers.get(f"V{self.wide.closed_unit}")
        self._families = [self._read_entries(file, "families") for file in files]
        self._forms = [self._read_entries(file, "forms") for file in files]
        for family in FAMILIES:
            if not any(family in families for families in self._families):
                raise files[0].error(["families", family], "is missing")
        # Set where the last file describes this host: measures forms that it does not list yet.
        self.measure_forms: Callable[[list[Form]], Mapping[str, Entry]] | None = None
        self.caveat = ""  # on what could not be measured

    def units(self, letter: str) -> tuple[int, ...]:
        return self._by_letter.get(letter, ())

    def beside_wide(self, units: Sequence[int]) -> tuple[int, ...]:
        """Those of these units that do vector work while 512-bit instructions are in flight."""
        return tuple(unit for unit in units if unit != self.closed_unit) or tuple(units)

    def learn(self, forms: Iterable[Form]) -> None:
        unknown = {
            f.name: f for f in forms if f.sample is not None and f.name not in self._forms[-1]
        }
        if unknown and self.measure_forms:
            self._forms[-1].update(self.measure_forms(list(unknown.values())))

    def entry(self, form: Form) -> Entry:
        """A file's own family outranks a form in its base, so that editing a family has effect."""
        for forms, families in zip(self._forms, self._families, strict=True):
            if found := forms.get(form.name):
                return found
            if found := families.get(form.family):
                return _in_halves(found) if self.wide.halves and "zmm" in form.name else found
        raise KeyError(form.family)

    def timing(self, form: Form) -> FormTiming:
        values = {key: found.value for key, found in self.entry(form).items()}
        return FormTiming(units=self.parse_units(values.pop("units")), **values)

    def families(self) -> dict[str, Entry]:
        return {family: self.entry(Form(family, family)) for family in FAMILIES}

    def to_text(self) -> str:
        """One file that gives the same machine with no base."""
        return format_machine(self.layers.description, self.layers.figures, *self.timings())

    def timings(self) -> tuple[dict[str, Entry], dict[str, Entry]]:
        """Of the families, and of the forms that no later file's family overrides."""
        families: dict[str, Entry] = {}
        forms: dict[str, Entry] = {}
        for own_forms, own_families in zip(self._forms, self._families, strict=True):
            hidden = set(families)
            families = own_families | families
            forms = {n: e for n, e in own_forms.items() if family_of(n) not in hidden} | forms
        return families, forms

    def _check_relations(self) -> None:
        def refuse(table: str, key: str, problem: str) -> None:
            raise self.layers.file_with(table, key).error([table, key], problem)

        for level in ("l1", "l2", "l3"):
            cache = getattr(self, level)
            if cache.kib * 1024 < cache.ways * CACHE_LINE:
                refuse(
                    level, "kib", f"is too small for {cache.ways} ways of {CACHE_LINE}-byte lines"
                )
        for key in ("load_bytes", "store_bytes"):
            if getattr(self.load_store, key).bit_count() != 1:
                refuse("load_store", key, "must be a power of two")
        if self.core.shared_units > min(self.core.integer_units, self.core.vector_units):
            refuse("core", "shared_units", "is more than there are integer or vector units")

    def _name_units(self) -> None:
        core, access = self.core, self.load_store
        groups = [
            ("L", "Load", max(access.load_ports, access.vector_load_ports)),
            ("S", "Store", max(access.store_ports, access.vector_store_ports)),
            ("I", "Integer", core.integer_units),
            ("B", "Branch", 1),
            ("V", "Vector", core.vector_units),
            ("T", "Vector transfer", 1),
            ("D", "Divide", 2),
        ]
        for letter, title, count in groups:
            for index in range(count):
                if letter == "V" and index < core.shared_units:
                    number = self.unit_numbers[f"I{index}"]
                    self.unit_names[number] += f" / {title} {index}"
                else:
                    number = len(self.unit_names)
                    self.unit_names.append(f"{title} {index}" if count > 1 else title)
                self.unit_numbers[f"{letter}{index}"] = number
                self._by_letter[letter] = (*self.units(letter), number)
        self.unit_names[-2:] = "Integer divide", "Vector divide"

    def parse_units(self, text: str) -> tuple[int, ...]:
        """Where a file has fewer units than its timings name, the last one takes their work."""
        numbers: list[int] = []
        for name in text.split():
            alike = self.units(name[0])
            numbers += alike if name[1] == "*" else [self.unit_numbers.get(name, alike[-1])]
        return tuple(dict.fromkeys(numbers))[:MOST_CHOICES]

    def _read_entries(self, file: MachineFile, table: str) -> dict[str, Entry]:
        if table == "families":
            file.refuse_unknown([table], FAMILIES)
        return {name: self._read_entry(file, (table, name)) for name in file.table(table)}

    def _read_entry(self, file: MachineFile, key: tuple[str, str]) -> Entry:
        file.refuse_unknown(key, ["units", *_TIMING_LIMITS])
        given = file.table(*key)
        for needed in ("latency", "units"):
            if needed not in given:
                raise file.error([*key, needed], "is missing")
        entry = {
            name: file.number([*key, name], *_TIMING_LIMITS[name])
            if name != "units"
            else file.figure(*key, name)
            for name in given
        }
        units = entry["units"].value
        for name in units.split() if isinstance(units, str) else [repr(units)]:
            if not re.fullmatch(r"[LSIBVTD][0-7*]", name):
                remedy = f'Name some of "{" ".join(self.unit_numbers)}"; "V*" means all of a kind.'
                raise file.error([*key, "units"], f"names {name}, which is not a unit", remedy)
        return entry


def _in_halves(entry: Entry) -> Entry:
    key = "busy" if "busy" in entry else "uops"
    turns = 2 * entry[key].value if key in entry else 2
    return entry | {key: FileEntry(min(turns, _TIMING_LIMITS[key][1]))}


def format_machine(
    description: str,
    figures: Mapping[str, Mapping[str, FileEntry]],
    families: Mapping[str, Entry],
    forms: Mapping[str, Entry],
) -> str:
    lines = format_header(KIND, description)
    for name, schema in SECTIONS.items():
        lines += format_section(name, figures[name], schema)
    lines += ["", "# For instructions whose form is not listed below.", "[families]"]
    lines += [format_entry(name, families[name]) for name in FAMILIES]
    lines += ["", "[forms]", *(format_entry(name, forms[name]) for name in sorted(forms))]
    return "\n".join(lines) + "\n"
