import os

import pytest
from lanescope.base.files import FileError
from lanescope.cli._edits import save_edit
from lanescope.rewrite.results import FileEdit, SourceEdit


def test_an_edit_of_two_files_is_saved_whole_or_not_at_all(tmp_path, monkeypatch):
    paths = tmp_path / "main.py", tmp_path / "stages.py"
    for path in paths:
        path.write_text("old\n")
    monkeypatch.setattr(os, "access", lambda path, _: path != paths[1])  # root may write anything
    with pytest.raises(FileError, match=r"stages\.py: cannot write"):
        save_edit(SourceEdit(tuple(FileEdit(path, "old\n", "new\n") for path in paths)))
    assert [path.read_text() for path in paths] == ["old\n", "old\n"]
