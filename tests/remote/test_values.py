import importlib
import io
import pickle
import pkgutil
import struct
from pathlib import Path, PureWindowsPath

import lanescope.worker
import msgspec
import pytest
from lanescope.profiler.formats import lanes
from lanescope.profiler.formats.codec import Malformed
from lanescope.profiler.formats.limits import FileTooLarge
from lanescope.profiler.recording import Recording
from lanescope.programs import Program
from lanescope.remote import values, wire
from lanescope.remote.commands import WholePaths
from lanescope.remote.mirror import Mirror
from lanescope.worker.messages import Request
from lanescope.worker.requests import ProfileScript

from tests.support.sample_recordings import full_recording

MIRROR = Mirror("/far", [Path("/desk/blur.py"), Path("/desk/in.png")])


def requests():
    for module in pkgutil.iter_modules(lanescope.worker.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"lanescope.worker.{module.name}")
    return [each for each in Request.__subclasses__() if each.__module__.startswith("lanescope")]


@pytest.mark.parametrize("kind", requests(), ids=lambda kind: kind.__name__)
def test_whatever_a_request_can_give_is_data_that_can_be_checked(kind):
    allowed = {"ndarray", "Path", "LanescopeError"}  # what the codec stores itself

    def schema(other):
        assert other.__name__ in allowed
        return {"type": "string"}

    for each in object.__new__(kind).kinds():
        assert each is not object and msgspec.json.schema(each, schema_hook=schema)


def test_a_request_has_the_hosts_paths_and_only_its_own_unsaved_text():
    texts = {"/desk/blur.py": "mine", "/other/secret.py": "open in another tab"}
    program = Program(
        Path("/desk/blur.py"), arguments=("in=/desk/in.png", "/dev/null"), texts=texts
    )
    sent = values.dump(ProfileScript(program), MIRROR, {program.path})
    there = values.load(sent).script
    assert (there.path, there.texts) == (Path("/far/desk/blur.py"), {"/far/desk/blur.py": "mine"})
    assert there.arguments == ("in=/far/desk/in.png", "/dev/null")
    assert b"another tab" not in sent


def test_a_windows_laptops_paths_go_there_and_come_back():
    script, image = PureWindowsPath(r"C:\My Work\blur.py"), PureWindowsPath(r"C:\My Work\a\in.png")
    mirror = Mirror("/far", [script, image], PureWindowsPath)
    assert mirror.path(script) == "/far/C/My Work/blur.py"
    assert mirror.word(r"a\in.png", script.parent) == "a/in.png"
    assert mirror.word(r"-IC:\My Work\a") == "-I/far/C/My Work/a"
    assert mirror.local_json('["/far/C/My Work/blur.py"]') == r'["C:\\My Work\\blur.py"]'
    assert mirror.local_text("at /far/C/My Work/blur.py:3") == "at C:/My Work/blur.py:3"


def test_a_path_that_is_printed_in_two_parts_is_sent_in_one():
    paths = WholePaths("/far")
    assert [paths.add(each) for each in ("at /f", "ar/desk/blur.py")] == [
        "at ",
        "/far/desk/blur.py",
    ]


def test_a_hosts_answer_is_never_unpickled_and_is_checked_like_a_file():
    for kind in (Recording, list[Recording]):
        with pytest.raises(Malformed):
            values.unpack(pickle.dumps([full_recording()]), kind, MIRROR, ())
    with pytest.raises(Malformed):
        wire.decode_notice(pickle.dumps(wire.Beat()))
    recording = full_recording()
    assert values.unpack(lanes.pack(recording), Recording, MIRROR, ()).name == recording.name
    recording.lanes[0].kinds[0] = 99
    with pytest.raises(Malformed, match="kinds"):
        values.unpack(lanes.pack(recording), Recording, MIRROR, ())


def test_a_host_cannot_have_another_file_edited():
    content, files = lanes.pack([Path("/far/desk/blur.py")]), {Path("/desk/blur.py")}
    assert values.unpack(content, list[Path], MIRROR, files) == [*files]
    with pytest.raises(Malformed, match="not a file of the program"):
        values.unpack(lanes.pack([Path("/desk/.bashrc")]), list[Path], MIRROR, files)


def test_a_result_past_the_limit_is_refused_before_it_is_read():
    with pytest.raises(FileTooLarge):
        wire.Channel(io.BytesIO(struct.pack("<QQ", 2, 1 << 50)), io.BytesIO()).receive()
