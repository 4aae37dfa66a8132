import codecs
import gzip
import json
from decimal import Decimal

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lanescope.base.files import FileError
from lanescope.profiler import formats
from lanescope.profiler.formats import limits
from lanescope.profiler.formats.chrome import chunks, parts, reader
from lanescope.profiler.formats.chrome.times import read_times

from tests.support.sample_recordings import arrows, blocks


def event(ph, name, ts, dur=None, tid=1, pid=1, **more):
    timing = {"ts": ts} if dur is None else {"ts": ts, "dur": dur}
    return {"ph": ph, "name": name, "pid": pid, "tid": tid, **timing, **more}


@pytest.fixture
def opened(tmp_path):
    def open_trace(content, progress=None):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / "trace.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        (recording,) = formats.load(path, progress)
        return recording

    return open_trace


# Strings and nested objects that look like the gap between two events.
TRICKY = [
    event("X", 'é "},{" ]\\', 10, 5, args={"shapes": [{"a": 1}, {"b": "}]"}]}),
    event("X", "b", 12, 1, args={"traceEvents": [1]}),
]
TEXT = json.dumps(TRICKY, ensure_ascii=False)
WRAPPED = f'{{"meta": {{"traceEvents": [0]}}, "traceEvents": {TEXT}, "after": [{{}}, {{}}]}}'


@pytest.mark.parametrize("chunk", [6, 50, 2**18])
@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        WRAPPED,
        TEXT[:-1],
        TEXT[:-1] + ",\r\n",
        TEXT[:-1] + ",\n]\n",
        "\n\n" + json.dumps(TRICKY[::-1], indent="\t").replace("\n", "\r\n"),
        codecs.BOM_UTF8 + WRAPPED.encode(),
        WRAPPED.encode("utf-16"),
        gzip.compress(codecs.BOM_UTF8 + TEXT.encode(), mtime=0),
    ],
    ids=lambda content: "",
)
def test_every_wrapping_gives_the_same_blocks(opened, monkeypatch, content, chunk):
    monkeypatch.setattr(chunks, "CHUNK", chunk)
    assert blocks(opened(content)) == {"Thread 1": [('é "},{" ]\\', 0, 5000), ("b", 2000, 1000)]}


def test_times_are_exact_decimals_and_may_be_strings(opened):
    recording = opened(
        '[{"ph":"X","name":"a","pid":1,"tid":1,"ts":1695835542514261.001,"dur":"0.224"},'
        '{"ph":"X","name":"b","pid":"1","tid":"1","ts":"1695835542514261.225","dur":1e-3},'
        '{"ph":"X","name":"c","pid":1,"tid":1.0,"ts":1695835542514262,"dur":2}]'
    )
    assert blocks(recording) == {"Thread 1": [("a", 0, 224), ("b", 224, 1), ("c", 999, 2000)]}
    assert "1695835542514261.001" in recording.facts["Time 0"]


@given(
    times=st.lists(st.tuples(st.integers(0, 2 * 10**18), st.booleans()), min_size=1, max_size=5),
    scale=st.sampled_from([1, 10**3, 10**4, 10**9, -1]),
)
def test_every_way_to_read_a_time_is_exact(times, scale):
    nanoseconds = [time // scale for time, _ in times]
    texts = [
        ('"{:f}"' if quoted else "{:f}").format(Decimal(time // scale) / 1000).encode()
        for time, quoted in times
    ]
    assert read_times(list(map(msgspec.Raw, texts)), 0).tolist() == nanoseconds


def test_a_clock_too_large_for_nanoseconds_still_works(opened):
    recording = opened([event("X", "a", 17 * 10**17 + 5, 1), event("X", "b", 17 * 10**17, 2)])
    assert blocks(recording) == {"Thread 1": [("b", 0, 2000), ("a", 5000, 1000)]}


def test_begin_and_end_pair_as_a_stack_for_each_thread(opened):
    recording = opened(
        [
            event("E", "orphan", 0),
            event("B", "outer", 1, args={"n": 1}),
            event("B", "open", 2, tid=2),
            event("B", "inner", 2),
            event("B", "next", 3),
            event("E", "inner", 3),
            event("E", None, 4),
            event("E", None, 6, args={"n": 2}),
            event("X", "no dur", 9),
        ]
    )
    assert blocks(recording) == {
        "Thread 1": [
            ("outer", 0, 5000),
            ("inner", 1000, 1000),
            ("next", 2000, 1000),
            ("no dur", 8000, 0),
        ],
        "Thread 2": [("open", 1000, 7000)],
    }
    assert recording.lanes[0].columns["n"].values[0] == 2
    assert "end with no beginning: 1" in recording.notes[0]
    assert "no end: 2" in recording.notes[1]


@given(steps=st.lists(st.tuples(st.sampled_from("BE"), st.integers(1, 3)), min_size=1, max_size=30))
def test_pairing_agrees_with_a_plain_stack(tmp_path_factory, steps):
    events = [event("X", "frame", 0, 99, tid=0)]
    expected, stacks = {"Thread 0": [["frame", 0, 99_000]]}, {1: [], 2: [], 3: []}
    for time, (phase, tid) in enumerate(steps):
        events.append(event(phase, "a", time, tid=tid))
        if phase == "B":
            stacks[tid].append(["a", time * 1000, (99 - time) * 1000])
            expected.setdefault(f"Thread {tid}", []).append(stacks[tid][-1])
        elif stacks[tid]:
            block = stacks[tid].pop()
            block[2] = time * 1000 - block[1]
    path = tmp_path_factory.getbasetemp() / "pairs.json"
    path.write_text(json.dumps(events[::-1] if len(steps) % 2 else events))
    found = blocks(formats.load(path)[0])
    assert found == {lane: list(map(tuple, rows)) for lane, rows in expected.items()}


def test_asynchronous_slices_get_a_lane(opened):
    recording = opened(
        [
            event("b", "fetch", 0, cat="net", id="0x1"),
            event("b", "fetch", 1, cat="net", id="0x2"),
            event("e", "fetch", 3, cat="net", id="0x1", tid=5),
            event("e", "fetch", 9, cat="net", id="0x2"),
        ]
    )
    assert blocks(recording) == {"net (async)": [("fetch", 0, 3000), ("fetch", 1000, 8000)]}


def test_metadata_names_and_orders_the_lanes(opened):
    recording = opened(
        [
            *(event("X", "a", 100, 1, tid, pid) for pid in (1, "2") for tid in (10, 9, "copy")),
            event("M", "process_name", 0, pid=2, args={"name": "GPU"}),
            event("M", "process_sort_index", 0, pid=2, args={"sort_index": -1}),
            event("M", "thread_name", 0, tid="10", args={"name": "main"}),
            event("M", "thread_sort_index", 0, tid=9, args={"sort_index": "4"}),
        ]
    )
    assert [(lane.group, lane.name) for lane in recording.lanes] == [
        *(("GPU", name) for name in ("Thread 9", "Thread 10", "copy")),
        *(("Process 1", name) for name in ("main", "copy", "Thread 9")),
    ]
    assert recording.length == 1000


def test_flows_bind_as_specified(opened):
    recording = opened(
        [
            event("X", "outer", 0, 10),
            event("X", "done", 1, 1),
            event("X", "around", 20, 10, tid=2),
            event("X", "next", 40, 1, tid=2),
            event("X", "last", 50, 1, bind_id="v2", flow_in=True),
            event("X", "first", 45, 1, tid=2, bind_id="v2", flow_out=True),
            *(event("s", "f", 5, id=1), event("f", "f", 25, tid=2, id=1)),
            *(event("s", "f", 1, id=2), event("t", "f", 25, tid=2, id="2")),
            event("f", "f", 3, id=2, bp="e"),
            event("s", "alone", 5, id=3),
        ]
    )
    assert arrows(recording) == [
        ("around", "outer"),
        ("done", "around"),
        ("first", "last"),
        ("outer", "next"),
    ]
    assert "no partner or no slice: 1" in recording.notes[0]


def test_counters_are_curves_and_not_blocks(opened):
    recording = opened(
        [
            event("C", "heap", 7, args={"used": "3", "free": 0.5}),
            event("C", "heap", 5, args={"used": 1, "free": 2}),
            event("C", "empty", 6),
        ]
    )
    curves = {c.name: (c.times.tolist(), c.values.tolist()) for c in recording.counters}
    assert curves == {"heap: used": ([0, 2000], [1, 3]), "heap: free": ([0, 2000], [2, 0.5])}
    assert recording.lanes == []
    assert "counter event with no number: 1" in recording.notes[0]


def test_arguments_show_on_their_own_blocks(opened):
    lane = opened(
        [
            event("X", "b", 2, 1, args={"id": 2**60 + 1, "dims": [2, 3], "rate": None}),
            event("X", "a", 1, 1, args={"id": 7, "rate": 1.5, "huge": 2**70}),
        ]
    ).lanes[0]
    shown = {
        key: [column.labels[value] for value in column.values] if column.labels else column.values
        for key, column in lane.columns.items()
    }
    assert shown["id"].tolist() == [7, 2**60 + 1]
    assert (shown["dims"], shown["huge"]) == (["", "[2,3]"], [str(2**70), ""])
    np.testing.assert_equal(shown["rate"], [1.5, np.nan])


def test_ascend_locations_lead_to_the_source(opened, tmp_path):
    (tmp_path / "add.cpp").touch()
    recording = opened(
        [
            event("X", "VADD", 1, 1, "VECTOR", "core0", args={"code": "add.cpp:31\nmain.cpp:2"}),
            event("X", "VADD", 2, 1, "VECTOR", "core0", args={"code": "C:\\op\\mul.cpp:7"}),
            event("X", "VADD", 3, 1, "VECTOR", "core0", args={"code": ""}),
        ]
    )
    sites = [recording.kinds[kind].site for kind in recording.lanes[0].kinds]
    places = [recording.sites[site].span[:2] for site in sites[:2]]
    assert places == [(str(tmp_path / "add.cpp"), 31), ("C:\\op\\mul.cpp", 7)]
    assert sites[2] == -1


def test_what_is_skipped_is_counted_and_the_rest_is_kept(opened):
    recording = opened(
        b'[{"ph":"X","name":"caf\xe9\t","ts":1,"dur":1,"args":{"loss":NaN}},'
        b'{"ph":"X","name":"\\ud83d","ts":2,"dur":1,"args":[]},'
        b'{"ph":"X","name":"b","ts":"soon"},{"ph":"P","ts":3},{"ph":"?"},{},null]'
    )
    assert blocks(recording) == {"Thread": [("caf\ufffd\t", 0, 1000), ("?", 1000, 1000)]}
    (note,) = recording.notes
    for part in ("5 in all", "no usable time: 1", "sample event: 1", "no event: 2", "phase: 1"):
        assert part in note


def test_instants_are_markers_that_survive_an_export_and_are_no_slices(opened, tmp_path):
    recording = opened(
        [
            event("X", "work", 10, 5),
            event("i", "mine", 12, args={"step": 3}),
            event("I", "ours", 13, s="p"),
            event("i", "all", 9, s="g"),
            event("n", "later", 14, cat="net", id=1),
        ]
    )
    expected = {
        ("Process 1", "Thread 1"): [("work", "", 1000, 5000), ("mine", "instant", 3000, 0)],
        ("Process 1", "Events"): [("ours", "instant", 4000, 0)],
        ("Process 1", "net (async)"): [("later", "instant", 5000, 0)],
        ("", "Events"): [("all", "instant", 0, 0)],
    }
    formats.write_trace([recording], tmp_path / "again.json")
    for each in (recording, *formats.load(tmp_path / "again.json")):
        kinds = [(kind.name, kind.category) for kind in each.kinds]
        assert expected == {
            (lane.group, lane.name): [
                (*kinds[kind], start, length)
                for kind, start, length in zip(lane.kinds, lane.starts, lane.durations, strict=True)
            ]
            for lane in each.lanes
        }
        assert not each.notes
        (lane,) = formats.json_report([each])["recordings"][0]["lanes"]
        assert (lane["name"], lane["blocks"]) == ("Thread 1", 1)
    phases = [
        each["ph"] for each in json.loads((tmp_path / "again.json").read_text())["traceEvents"]
    ]
    assert (phases.count("X"), phases.count("i")) == (1, 4)


def varied_events():
    """Names, threads, keys and texts that first occur late, and pairs that lie far apart."""
    yield event("B", "all", 0)
    for n in range(60):
        yield event(
            "X", f"op{n // 7}", 2 * n, 1, n // 9, args={f"k{n // 25}": n, "s": f"t{n // 4}"}
        )
        yield event("s", "flow", 2 * n, tid=n // 9, id=f"id{n}")
        yield event("f", "flow", 2 * n, tid=n // 9, id=f"id{n - 31}", bp="e")
    yield event("E", "all", 200)
    yield event("M", "thread_name", 0, args={"name": "main"})


@pytest.fixture
def in_parts(monkeypatch):
    """Lists what came of each attempt to read in parts."""
    outcomes = []

    def watched(*arguments):
        outcomes.append(parts.read_in_parts(*arguments))
        return outcomes[-1]

    def use(count):
        monkeypatch.setattr(parts, "SMALLEST_PART", 1)
        monkeypatch.setattr(parts, "usable_cores", lambda: count)
        monkeypatch.setattr(reader, "read_in_parts", watched)
        return outcomes

    return use


@pytest.mark.parametrize(
    ("wrapping", "count", "is_cut_well"),
    [
        ('\ufeff{"traceEvents": [%s], "samples": [1]}', 3, True),
        ("[%s,\n", 2, True),
        ('{"traceEvents": [%s], "samples": [' + '{"ts": 1}, ' * 3000 + "{}]}", 2, False),
    ],
    ids=["an object", "an open array", "a cut after the events"],
)
def test_reading_in_parts_changes_nothing(opened, in_parts, wrapping, count, is_cut_well):
    text = wrapping % ",\n".join(map(json.dumps, varied_events()))
    whole = opened(text)
    assert sum(len(links.from_block) for links in whole.links) == 29
    outcomes = in_parts(count)
    assert formats.encode([opened(text)]) == formats.encode([whole])
    assert [outcome is not None for outcome in outcomes] == [is_cut_well]


def test_a_fault_in_a_later_part_is_given_its_line(opened, in_parts):
    in_parts(2)
    with pytest.raises(FileError, match="line 41 is not valid JSON"):
        opened("[" + '{"ph": "X", "ts": 1},\n' * 40 + '{"ph" "X"}]')


def test_kernels_are_added_up(opened):
    events = [event("X", "gemm", 10 * dur, dur, cat="kernel") for dur in (1, 3)]
    (kernel,) = opened(events).kernels
    assert (kernel.launches, kernel.seconds, kernel.min, kernel.max) == (2, 4e-6, 1e-6, 3e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:-9], "cut short in the event on line 1"),
        ('{"traceEvents": ' + TEXT[:-1], "cut short before the end"),
        ('{"traceEvents": ' + TEXT, "cut short"),
        ('{"version": "1.', "cut short"),
        ('[{"ph":"X"},\n{"ph":"X"},\n{"ph" "X"}]', "line 3 is not valid JSON"),
        (TEXT + " oops", "not valid JSON"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-12], "gzip data is cut short"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-8] + bytes(8), "gzip data is damaged"),
        ('{"a": 1}', 'no list called "traceEvents"'),
        ("[1, 2]", "no trace events"),
        ("[]", "no trace events"),
        (" \n", "holds nothing"),
        ("import halide", "neither a .lanes profile nor"),
        ("[" * 100_000, "nested deeper than the limit of 256"),
        ('[{"args":' + "[" * 300 + "]" * 300 + "},{}]", "nested deeper"),
        ('{"a":' * 100_000, "nested deeper"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "gzip",
)
def test_damage_is_named(opened, content, cause):
    with pytest.raises(FileError, match=rf"trace\.json: .*{cause}"):
        opened(content)


def test_brackets_in_names_are_not_nesting(opened):
    assert len(opened([event("X", "[" * 500, time, 1) for time in range(3)]).lanes[0].starts) == 3


def test_a_gzip_bomb_is_refused_early(opened):
    seen = []
    with pytest.raises(FileError, match="over the limit of 500 times its size"):
        opened(gzip.compress(b" " * 2**23) * 400, seen.append)
    assert seen[-1] < 0.1


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("EVENT_BYTES", 20, "one of its events"), ("LANES", 1, "threads"), ("NAMES", 1, "names")],
)
def test_limits_refuse(opened, monkeypatch, limit, value, cause):
    monkeypatch.setattr(chunks, "CHUNK", 8)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(FileError, match=f"{cause}.* the limit of {value}"):
        opened([event("X", "a", 0, 1), event("X", "b", 0, 1, tid=2)])


def test_arguments_past_the_limits_are_counted(opened, monkeypatch):
    monkeypatch.setattr(limits, "ARGUMENT_KEYS", 2)
    monkeypatch.setattr(limits, "ARGUMENT_CELLS", 1)
    recording = opened([event("X", "a", 0, 1, args={"x": 1, "y": 2, "z": 3})])
    assert list(recording.lanes[0].columns) == ["x"]
    assert "argument past the limits: 2" in recording.notes[0]


def test_progress_rises_to_one_and_can_stop_the_reading(opened, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK", 64)
    seen = []
    opened(TEXT, seen.append)
    assert len(seen) > 3 and seen == sorted(seen) and seen[-1] == 1

    def stop(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        opened(TEXT, stop)
