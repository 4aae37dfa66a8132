"""A damaged file is refused by name, or gives recordings that everything else can use.

Set LANESCOPE_FUZZ_ROUNDS for a longer run.
"""

import gzip
import io
import json
import os
import random
import zipfile
from importlib import resources

import pytest
from lanescope import LanescopeError
from lanescope.base.files import FileError
from lanescope.engine.machines.npu import load_machine as load_npu
from lanescope.engine.sim.x86.calibration.host import load_machine as load_x86
from lanescope.profiler import formats
from lanescope.profiler.formats.comparison import print_comparison
from lanescope.profiler.formats.text_tables import Page
from lanescope.profiler.recording.compare import compare_recordings
from lanescope.profiler.recording.timeline.index import build_index
from lanescope.profiler.recording.timeline.steps import finish

from tests.support.sample_recordings import full_recording

ROUNDS = int(os.environ.get("LANESCOPE_FUZZ_ROUNDS", 60))
ODD_VALUES = [
    *(None, True, 0, -1, 1, 7, 2**31, 2**62, 2**63, -(2**63), 10**30, 0.5, -1e300, 1e308, 1e-320),
    *(float("nan"), float("inf"), "", "1e999999", "a:1", "\0", "\ud800", "uint64", "bool"),
    *("X", "B", "E", "M", "C", "b", "e", "s", "t", "f", [], [0], [[1]], {}, {"name": [1]}),
]
FOREIGN = [
    {"ph": phase, "name": name, "pid": 1, "tid": index % 2, "ts": index, "dur": 3, "id": 1}
    | {"cat": "kernel", "args": {"name": "n", "sort_index": 1, "code": "a.cpp:3", "block": 0}}
    for index, phase in enumerate("XXBBEECCbestfMMi")
    for name in ("thread_name", "process_sort_index")
]


def damaged_bytes(content, generator):
    content = bytearray(content)
    for _ in range(generator.choice([1, 1, 3])):
        place, length = generator.randrange(len(content)), generator.choice([0, 1, 1, 4, 200])
        other = generator.randrange(len(content))
        content[place : place + length] = generator.choice(
            [b"", generator.randbytes(length), b"\xff" * length, content[other : other + length]]
        )
    return content[: generator.randrange(len(content))] if generator.random() < 0.1 else content


def damaged_json(text, generator):
    def places(value):
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                yield value, key
                yield from places(value[key])

    document = json.loads(text)
    for _ in range(generator.choice([1, 1, 2, 4])):
        if everywhere := list(places(document)):
            (holder, key), (other, other_key) = generator.choices(everywhere, k=2)
            if generator.random() < 0.15:
                del holder[key]
            else:
                value = (
                    other[other_key] if generator.random() < 0.2 else generator.choice(ODD_VALUES)
                )
                holder[key] = json.loads(json.dumps(value))
    return json.dumps(document).encode()


def damaged_toml(content, generator):
    lines = content.decode().split("\n")
    place = generator.choice([n for n, line in enumerate(lines[:120]) if " = " in line])
    value = json.dumps(generator.choice(ODD_VALUES)).replace(":", " =").lower().replace("inity", "")
    lines[place] = f"{lines[place].partition(' = ')[0]} = {value}"
    return "\n".join(lines).encode()


def damaged_manifest(content, generator):
    source, result = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name in source.namelist():
            member = source.read(name)
            if name.endswith(".json"):
                member = damaged_json(member, generator)
            elif generator.random() < 0.01:
                member = generator.randbytes(len(member))
            archive.writestr(name, member)
    return result.getvalue()


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    recording = full_recording()
    formats.save([recording], folder / "profile")
    recording.lanes.pop()
    formats.write_trace([recording], folder / "trace")
    formats.write_json_report([recording], folder / "report")
    contents = {path.name: path.read_bytes() for path in folder.iterdir()}
    packed = gzip.compress(contents["trace"], mtime=0)
    return contents | {"foreign": json.dumps(FOREIGN).encode(), "gzip": packed}


def use(recordings, folder):
    text = io.TextIOWrapper(io.BytesIO(), "utf-8")
    formats.print_report(recordings, text)
    json.loads(formats.json_report_text(recordings), parse_constant=pytest.fail)
    formats.decode(formats.encode(recordings))
    formats.write_trace(recordings, folder / "again.json")
    json.loads((folder / "again.json").read_text(), parse_constant=pytest.fail)
    for recording in recordings:
        finish(build_index(recording))
        print_comparison(compare_recordings(recording, recording), Page(text))


@pytest.mark.parametrize(
    ("original", "damage"),
    [
        ("profile", damaged_bytes),
        ("profile", damaged_manifest),
        ("trace", damaged_bytes),
        ("trace", damaged_json),
        ("foreign", damaged_json),
        ("report", damaged_json),
        ("gzip", damaged_bytes),
    ],
)
def test_damage_gives_a_message_or_a_usable_recording(tmp_path, originals, original, damage):
    path = tmp_path / "damaged"
    for seed in range(ROUNDS):
        print("seed", seed)
        path.write_bytes(damage(originals[original], random.Random(seed)))
        try:
            recordings = formats.load(path)
        except FileError as error:
            assert str(error).startswith(f"{path}: ")
        else:
            use(recordings, tmp_path)


@pytest.mark.parametrize("damage", [damaged_bytes, damaged_toml])
@pytest.mark.parametrize(("name", "load"), [("skylake", load_x86), ("npu_standard", load_npu)])
def test_a_damaged_machine_file_is_read_or_refused_by_name(tmp_path, name, load, damage):
    original = (resources.files("lanescope.resources") / f"machines/{name}.toml").read_bytes()
    refusals = 0
    for seed in range(ROUNDS):
        print("seed", seed)
        (path := tmp_path / f"{seed}.toml").write_bytes(damage(original, random.Random(seed)))
        try:
            load(str(path))
        except LanescopeError as error:
            assert str(error).startswith(f"{path}:")
            refusals += 1
    assert refusals
