import errno
import os

import pytest
from lanescope.base.files import FileError
from lanescope.workspace.document import ChangedOnDisk, Document


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.py").write_text("one\n")
    return tmp_path / "a.py"


@pytest.mark.parametrize(
    "content",
    [
        b"a = 1\r\nb = 2\r\n",
        b"a = 1\rb = 2",
        b"x\na = 1\r\nb = 2\ny\r\n",
        b"\xef\xbb\xbfa = 1 # \xc3\xa9\n",
        b"# coding: cp1251\na = 1 # \xe0\n",
        b"a = 1 # not UTF-8: \xe9\xff\n",
        b"# coding: nonsense\na = 1 # \xc2\xa0\x0c\n",
    ],
)
def test_an_edit_changes_only_its_own_bytes(path, content):
    path.write_bytes(content)
    document = Document.open(path)
    assert "\r" not in document.text
    document.edit(document.text.replace("a = 1", "a = 7"))
    document.save()
    assert path.read_bytes() == content.replace(b"a = 1", b"a = 7")
    assert not document.is_modified


def test_a_character_that_the_encoding_lacks_is_refused_with_its_line(path):
    path.write_bytes(b"# coding: latin-1\n")
    document = Document.open(path)
    document.edit(document.text + "# λ\n")
    with pytest.raises(FileError, match=r"a\.py:2: not saved.*λ"):
        document.save()
    assert path.read_bytes() == b"# coding: latin-1\n"
    document.edit(document.text.replace("latin-1", "utf-8"))
    document.save()
    assert path.read_text(encoding="utf-8").endswith("λ\n")


def test_a_full_disk_leaves_the_file_and_the_text(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    document = Document.open(path)
    document.edit("two\n")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FileError, match="No space"):
        document.save()
    assert (path.read_text(), document.text, document.is_modified) == ("one\n", "two\n", True)
    assert list(path.parent.iterdir()) == [path]


def test_a_change_on_disk_is_followed_unless_it_would_lose_an_edit(path):
    document = Document.open(path)
    path.write_text("two\n")
    document.check_disk()
    assert (document.text, document.disk, document.is_modified) == ("two\n", "same", False)

    document.edit("mine\n")
    path.write_text("theirs\n")
    with pytest.raises(ChangedOnDisk):
        document.save()
    assert (document.text, document.disk, path.read_text()) == ("mine\n", "changed", "theirs\n")
    document.save(overwrite=True)
    assert (document.disk, path.read_text()) == ("same", "mine\n")


def test_the_text_of_a_deleted_file_counts_as_unsaved(path):
    document = Document.open(path)
    path.unlink()
    document.check_disk()
    document.check_disk()
    assert (document.disk, document.is_modified) == ("deleted", True)
    path.write_text("back\n")
    document.check_disk()
    assert (document.disk, document.text) == ("same", "back\n")


def test_what_is_not_text_does_not_open(path, tmp_path):
    path.write_bytes(b"\x89PNG\0\0")
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("a.py", "not a text"), ("pipe", "not a regular"), ("b.py", "no such")):
        with pytest.raises(FileError, match=cause):
            Document.open(tmp_path / name)
