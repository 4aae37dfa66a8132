import dataclasses
import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lanescope.profiler import formats
from lanescope.profiler.recording import BlockKind, Links, Recording

from tests.support.sample_recordings import SCRIPT, blocks, full_recording, lane, plain


def exported(recordings, folder):
    formats.write_trace(recordings, folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def test_a_block_is_a_complete_event_in_microseconds(tmp_path):
    events = exported([full_recording()], tmp_path)
    complete = [event for event in events if event["ph"] == "X"]
    assert len(complete) == 207
    across = complete[1]
    assert (across["name"], across["ts"], across["dur"]) == ("across", 0, 0.401)
    expected = {"func": "across", "file": SCRIPT, "line": 1, "code_line": 2, "served by": "memory"}
    assert expected.items() <= across["args"].items()


def test_lanes_are_named_and_ordered_and_flows_pair_up(tmp_path):
    events = exported([full_recording()], tmp_path)
    said = {(event["name"], event["tid"]): event["args"] for event in events if event["ph"] == "M"}
    tids = [tid for what, tid in said if what == "thread_name"]
    tids.sort(key=lambda tid: said["thread_sort_index", tid]["sort_index"])
    names = [said["thread_name", tid]["name"] for tid in tids]
    assert names == ["Thread 1", "Thread 0", "Thread 0", "Idle", "Many"]
    starts, finishes = ([event for event in events if event["ph"] == ph] for ph in "sf")
    assert len({event["id"] for event in starts}) == 2
    assert [event["id"] for event in starts] == [event["id"] for event in finishes]
    assert [(event["ts"], event["bp"]) for event in finishes] == [(0.1, "e"), (1.5, "e")]


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_it_opens_again_with_the_same_blocks(tmp_path, name):
    timed = full_recording()
    simulated = dataclasses.replace(full_recording(), target="sim", unit="cycles", cycles=2000)
    originals = [timed, Recording("no lanes", "halide"), simulated]
    formats.write_trace(originals, tmp_path / name)
    copies = formats.load(tmp_path / name)
    for original, copy in zip(originals, copies, strict=True):
        assert blocks(copy) == blocks(original)
        for field in ("name", "target", "unit", "length", "cycles", "links", "counters", "notes"):
            assert plain(getattr(copy, field)) == plain(getattr(original, field))
        assert [lane.group for lane in copy.lanes] == [lane.group for lane in original.lanes]
    copy = copies[0]
    kind = copy.kinds[copy.lanes[0].kinds[2]]
    assert (copy.sites[kind.site], kind.code_line) == (timed.sites[1], 3)
    assert kind.note == "merged: too short to time"
    assert copy.lanes[0].columns["bytes"].values.tolist() == [64, 128, 2**40, 0]


SPANS = st.lists(st.tuples(st.integers(0, 8), st.integers(0, 4)), min_size=1, max_size=4)


@given(rows=st.lists(SPANS, min_size=2, max_size=2))
def test_every_flow_runs_forwards_inside_its_blocks_and_opens_again(tmp_path_factory, rows):
    rows = [sorted(spans, key=lambda span: (span[0], -span[1])) for spans in rows]
    places = [(row, block) for row in (0, 1) for block in range(len(rows[row]))]
    pairs = list(itertools.permutations(places, 2))
    original = Recording(
        "r",
        "npu",
        unit="cycles",
        kinds=[BlockKind("k")],
        lanes=[lane(str(row), [(*span, 0) for span in rows[row]]) for row in (0, 1)],
        links=[Links(*np.array([(*a, *b) for a, b in pairs], np.int32).T, "flags")],
    )
    folder = tmp_path_factory.mktemp("flows")
    flows = [event for event in exported([original], folder) if event["ph"] in "sf"]
    for pair, start, finish in zip(pairs, flows[::2], flows[1::2], strict=True):
        assert (start["ph"], finish["ph"]) == ("s", "f")
        assert start["ts"] <= finish["ts"]
        ends = pair if start["cat"] == "link" else pair[::-1]
        for (row, block), event in zip(ends, (start, finish), strict=True):
            begins, length = rows[row][block]
            assert event["ts"] in range(begins, begins + max(length, 1))
    (back,) = formats.load(folder / "trace.json")[0].links
    sources = zip(back.from_lane, back.from_block, strict=True)
    targets = zip(back.to_lane, back.to_block, strict=True)
    assert (back.label, sorted(zip(sources, targets, strict=True))) == ("flags", pairs)


def test_slices_that_another_tool_added_are_not_lost(tmp_path):
    exported([full_recording()], tmp_path)
    trace = json.loads((tmp_path / "trace.json").read_text())
    trace["traceEvents"].append(
        {"ph": "X", "name": "added", "pid": 99, "tid": 99, "ts": 0, "dur": 1}
    )
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    assert blocks(formats.load(tmp_path / "trace.json")[0])["Thread 99"] == [("added", 0, 1000)]


@given(spans=st.lists(st.tuples(st.integers(0, 20), st.integers(0, 10)), max_size=12))
def test_the_slices_of_a_thread_always_nest(tmp_path_factory, spans):
    spans = sorted(spans, key=lambda span: (span[0], -span[1]))
    original = Recording(
        "r",
        "sim",
        unit="cycles",
        lanes=[lane("Load", [(*span, index) for index, span in enumerate(spans)])],
        kinds=[BlockKind(f"block {index}") for index in range(len(spans))],
    )
    folder = tmp_path_factory.getbasetemp()
    complete = [event for event in exported([original], folder) if event["ph"] == "X"]
    for first, second in itertools.permutations(complete, 2):
        straddles = first["ts"] < second["ts"] < first["ts"] + first["dur"]
        if first["tid"] == second["tid"] and straddles:
            assert second["ts"] + second["dur"] <= first["ts"] + first["dur"]
    assert blocks(formats.load(folder / "trace.json")[0]) == blocks(original)
