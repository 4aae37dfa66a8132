import io
import json
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from lanescope.base.files import FileError
from lanescope.profiler import formats
from lanescope.profiler.formats import lanes, limits
from lanescope.profiler.formats.codec import Malformed, from_plain, to_json
from lanescope.profiler.recording import Finding, Recording, Table, Timing, UnderHalide

from tests.support.sample_recordings import blocks, full_recording, plain

SAMPLES = Path(__file__).parent / "samples"


def rewritten(folder, change, recording=None):
    """The sample with its manifest changed, in an archive that is itself sound."""
    path = folder / "changed.lanes"
    source = zipfile.ZipFile(io.BytesIO(formats.encode([recording or full_recording()])))
    with zipfile.ZipFile(path, "w") as archive:
        manifest = json.loads(source.read("lanescope.json"))
        archive.writestr("lanescope.json", change(manifest) or json.dumps(manifest))
        for name in source.namelist()[1:]:
            archive.writestr(name, source.read(name))
    return path


def test_every_field_survives_a_file_and_a_pipe(tmp_path):
    recordings = [full_recording(), Recording("empty", "sim", unit="cycles", detail=(3, 9))]
    formats.save(recordings, tmp_path / "a.lanes")
    assert plain(formats.load(tmp_path / "a.lanes")) == plain(recordings)
    assert plain(formats.decode(formats.encode(recordings))) == plain(recordings)


@pytest.mark.parametrize("version", range(1, lanes.VERSION + 1))
def test_a_file_of_every_version_opens(version):
    assert plain(formats.load(SAMPLES / f"version-{version}.lanes")) == plain([full_recording()])


def test_the_first_versions_of_trace_and_report_open():
    (trace,) = formats.load(SAMPLES / "trace-1.json.gz")
    assert (trace.name, blocks(trace)) == ("blur", blocks(full_recording()))
    (report,) = formats.load(SAMPLES / "report-1.json")
    assert plain(report.seconds) == plain(full_recording().seconds)
    assert report.sites[report.funcs[1].site].span.line == 2


@given(
    arrays.arrays(arrays.integer_dtypes() | arrays.unsigned_integer_dtypes(), st.integers(0, 90)),
    st.booleans(),
)
def test_narrowing_loses_nothing(values, ascending):
    values = np.sort(values) if ascending else values
    file = io.BytesIO()
    lanes.write([Recording("r", "cpu", images={"a": values})], file, compact=True)
    assert plain(formats.decode(file.getvalue())[0].images["a"]) == plain(values)


def test_arrays_of_any_layout_and_numpy_scalars_are_stored():
    grid = np.arange(6, dtype=">f4").reshape(2, 3)
    images = {"turned": grid.T, "scalar": np.array(7), "mask": grid > 2, "none": np.zeros((0, 3))}
    recording = Recording("r", "cpu", runs=np.int32(3), images=images)
    (back,) = formats.decode(formats.encode([recording]))
    assert plain(back) == plain(recording)
    assert all(image.flags.writeable for image in back.images.values())


def test_fields_may_be_added_in_either_direction(tmp_path):
    def change(manifest):
        manifest["recordings"][0]["from_a_later_release"] = 1
        del manifest["recordings"][0]["notes"]

    (recording,) = formats.load(rewritten(tmp_path, change))
    assert (recording.name, recording.notes) == ("blur", [])


def first(manifest):
    return manifest["recordings"][0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(format=2), "has format 2.*\nUpgrade Lanescope"),
        (lambda m: m.update(format="1"), "states no format version"),
        (lambda m: "[" * 100_000, "nested deeper"),
        (lambda m: "{", "not JSON"),
        (lambda m: first(m).update(runs="3"), r"recordings\[0\].runs: expected a 64-bit whole"),
        (lambda m: first(m).update(unit="ms"), 'expected "ns" or "cycles"'),
        (lambda m: first(m).update(kinds=[]), "kinds of lane 'Thread 1' are out of range"),
        (lambda m: first(m)["kinds"][1].update(site=9), "site that does not exist"),
        (lambda m: first(m)["kinds"][1].update(code_line=4), "generated code that does not exist"),
        (lambda m: first(m)["lanes"][0]["starts"].update(type="object"), "unknown type"),
        (lambda m: first(m)["lanes"][0]["starts"].update(shape=[5]), "32 bytes, where 40"),
        (lambda m: first(m)["lanes"][0]["starts"].update(shape=[2**40]), "limit of 16 GiB"),
        (lambda m: first(m)["lanes"][0]["starts"].update(member="x"), "x is missing"),
        (lambda m: first(m)["lanes"].reverse(), "link points to a block"),
        (
            lambda m: first(m)["lanes"][0].update(starts=first(m)["lanes"][0]["durations"]),
            "not sorted by start",
        ),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, change, cause):
    with pytest.raises(FileError, match=rf"changed\.lanes: .*{cause}"):
        formats.load(rewritten(tmp_path, change))


def test_truncation_and_a_flipped_bit_are_noticed(tmp_path):
    path = tmp_path / "a.lanes"
    content = bytearray(formats.encode([full_recording()]))
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(FileError, match=r"a\.lanes: .*cut short"):
        formats.load(path)
    content[content.index(b"c0ffee")] ^= 1
    path.write_bytes(content)
    with pytest.raises(FileError, match="checksum"):
        formats.load(path)


def test_an_archive_that_unpacks_past_the_limit_is_not_unpacked(tmp_path, monkeypatch):
    formats.save([Recording("r", "cpu", images={"a": np.zeros(2**18)})], tmp_path / "a.lanes")
    monkeypatch.setattr(limits, "FILE_BYTES", 2**20)
    seen = []
    with pytest.raises(FileError, match="unpacked size is over the limit of 1 MiB"):
        formats.load(tmp_path / "a.lanes", seen.append)
    assert seen == []


def test_what_is_no_profile_says_why(tmp_path):
    (tmp_path / "empty.lanes").touch()
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("a.txt", "a")
    for name, cause in (
        ("empty.lanes", "is empty"),
        ("absent.lanes", "No such file"),
        ("other.zip", "no lanescope.json"),
        ("", "Is a directory"),
    ):
        with pytest.raises(FileError, match=f"{name}: .*{cause}"):
            formats.load(tmp_path / name)


@dataclass
class Node:
    value: int | float | None
    children: "list[Node]" = field(default_factory=list)


def test_the_codec_takes_any_dataclass():
    tree = Node(1, [Node(2.0), Node(None, [Node(2.5)])])
    assert repr(from_plain(Node, json.loads(to_json(tree)))) == repr(tree)
    with pytest.raises(Malformed, match=r"children\[0\]: 'value' is missing"):
        from_plain(Node, {"value": 1, "children": [{}]})


def test_numbers_and_text_that_strict_json_lacks_survive(tmp_path):
    rows = [[float("inf"), 2.0, 2, np.float64(0.5), np.str_("a"), "caf\udce9"]]
    table = Table("t", "measured", list("abcdef"), rows)
    recording = Recording("r", "cpu", 3.0, sources={"caf\udce9.py": ""}, tables=[table])
    (back,) = formats.decode(formats.encode([recording]))
    assert repr((back.runs, back.sources)) == repr((3, recording.sources))
    assert repr(back.tables[0].rows) == repr([[float("inf"), 2.0, 2, 0.5, "a", "caf\udce9"]])


@pytest.mark.parametrize("runs", [2**64, 1e30, 2.5, True])
def test_a_whole_number_has_64_bits(tmp_path, runs):
    with pytest.raises(FileError, match="runs: expected a 64-bit whole number"):
        formats.load(rewritten(tmp_path, lambda manifest: first(manifest).update(runs=runs)))


PYOPENCL_NOTE = (
    "The program ran once. Its time runs from its first OpenCL call to its last command."
)


@pytest.mark.parametrize("write", [formats.save, formats.write_json_report, formats.write_trace])
@pytest.mark.parametrize(
    ("target", "notes", "compiler"),
    [
        ("sim:zen3", [], "lanescope"),
        ("opencl", [], "lanescope"),
        ("opencl", [PYOPENCL_NOTE], None),
        ("halide", [], "halide"),
        ("trace", [], None),
    ],
)
def test_the_compiler_is_known_where_a_file_does_not_state_it(
    tmp_path, write, target, notes, compiler
):
    def read(recording, hide_compiler):
        write([recording], path := tmp_path / "file")
        if hide_compiler and write is formats.save:
            path = rewritten(tmp_path, lambda m: first(m).__delitem__("compiler"), recording)
        elif hide_compiler:
            path.write_text(path.read_text().replace('"compiler"', '"unknown"'))
        return formats.load(path)[0].compiler

    recording = replace(full_recording(), target=target, notes=notes, compiler="halide")
    assert read(recording, hide_compiler=False) == "halide"
    assert read(recording, hide_compiler=True) == compiler


@pytest.mark.parametrize("write", [formats.save, formats.write_json_report])
def test_figures_under_halide_are_kept(tmp_path, write):
    recording = full_recording()
    assert formats.json_report([recording])["recordings"][0]["under_halide"] is None
    finding = Finding("scalar", "It is not vectorised.", recording.funcs[1].site)
    recording.under_halide = UnderHalide(Timing(0.004, 0.003), [finding])
    write([recording], tmp_path / "file")
    under = formats.json_report(formats.load(tmp_path / "file"))["recordings"][0]["under_halide"]
    assert under["seconds"]["median"] == 0.004
    assert [(row["rule"], row["line"]) for row in under["findings"]] == [("scalar", 2)]
