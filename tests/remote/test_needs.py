import json

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.programs import Program
from lanescope.remote import needs
from lanescope.remote.files import contents_of
from lanescope.remote.mirror import Mirror


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def needed(folder, name, **fields):
    found = needs.files_for(Program(folder / name, **fields))
    return {path.relative_to(folder).as_posix() for path in found}


def test_a_script_needs_its_modules_and_the_data_that_it_names(tmp_path):
    wanted = {
        "main.py": "import numpy, pack.stage\nload(HERE / 'in' / 'a.png', f'frames/f{n:03}.raw')\n"
        "open('.env'), open('/etc/hostname'), print('.', '..', '')",
        "pack/__init__.py": "",
        "pack/stage.py": "from . import helper",
        "pack/helper.py": "table = 'lut.bin'",
        "pack/lut.bin": "",
        "in/a.png": "",
        "frames/f001.raw": "",
        "typed.tif": "",
    }
    make(tmp_path, wanted | dict.fromkeys([".env", "notes.txt", "pack/unused.py"], ""))
    assert needed(tmp_path, "main.py", arguments=("--input=typed.tif",)) == set(wanted)


def test_more_can_be_sent_and_what_is_missing_or_too_much_is_refused(tmp_path, monkeypatch):
    make(tmp_path, dict.fromkeys(["main.py", "more/a", "more/.git/b", "more/env/pyvenv.cfg"], ""))
    assert needed(tmp_path, "main.py", also_sent=(tmp_path / "more",)) == {"main.py", "more/a"}
    with pytest.raises(LanescopeError, match="no such file or folder"):
        needed(tmp_path, "main.py", also_sent=(tmp_path / "less",))
    monkeypatch.setattr(needs, "MOST_FILES", 1)
    with pytest.raises(LanescopeError, match="needs more than 1 files"):
        needed(tmp_path, "main.py", also_sent=(tmp_path / "more",))


def test_a_cmake_project_goes_with_its_headers_and_translated_commands(tmp_path):
    main = tmp_path / "src/main.cpp"
    wanted = {
        "src/main.cpp": '#include "Halide.h"\n#include "stage.h"\nauto name = "in.png";',
        "include/stage.h": "",
        "src/in.png": "",
    }
    command = f"c++ -I{tmp_path}/include -I/usr/include/png -c {main}"
    entry = {"directory": str(tmp_path / "build"), "file": str(main), "command": command}
    others = {"include/unused.h": "", "build/compile_commands.json": json.dumps([entry])}
    make(tmp_path, wanted | others)
    assert needed(tmp_path, "src/main.cpp") == set(wanted)

    files = [tmp_path / name for name in wanted]
    contents = contents_of(files, Program(main), Mirror("/far", files))
    (there,) = json.loads(contents[f"/far{tmp_path}/src/compile_commands.json"])
    assert there["arguments"][1:3] == [f"-I/far{tmp_path}/include", "-I/usr/include/png"]
