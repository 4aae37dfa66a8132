import os
import signal
import subprocess
import sys
import threading

import pytest
from lanescope.base.files import FileError, atomic_write, check_writable, write_atomically


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "saved.txt"
    path.write_text("old")
    return path


def in_another_process(code, path):
    prelude = "import os, sys, resource, signal\nfrom lanescope.base.files import *\n"
    command = [sys.executable, "-c", prelude + code, str(path)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_kill_in_the_middle_leaves_the_old_file(saved):
    code = (
        "with atomic_write(sys.argv[1]) as f: f.write(b'new'); f.flush(); os.kill(os.getpid(), 9)"
    )
    assert in_another_process(code, saved).returncode == -signal.SIGKILL
    assert saved.read_text() == "old"


def test_a_later_save_removes_what_a_killed_one_left(saved):
    in_another_process("with atomic_write(sys.argv[1]): os.kill(os.getpid(), 9)", saved)
    (draft,) = saved.parent.glob(".*")
    write_atomically(saved, "new")
    assert draft.exists()  # it might be another process's save in progress
    os.utime(draft, (0, 0))
    write_atomically(saved, "newer")
    assert os.listdir(saved.parent) == ["saved.txt"]


def test_a_disk_that_fills_leaves_the_old_file_and_no_litter(saved):
    code = (
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "write_atomically(sys.argv[1], bytes(200))"
    )
    assert "saved.txt: cannot write: File too large" in in_another_process(code, saved).stderr
    assert saved.read_text() == "old"
    assert os.listdir(saved.parent) == ["saved.txt"]


def test_a_read_only_file_is_not_replaced(saved, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write anything
    with pytest.raises(FileError, match="Permission denied"):
        write_atomically(saved, "new")
    with pytest.raises(FileError, match="Permission denied"):
        check_writable(saved.with_name("beside.txt"))
    assert saved.read_text() == "old"


def test_two_writers_never_mix(saved):
    with atomic_write(saved) as first:
        first.write(b"fir")
        write_atomically(saved, "second")
        assert saved.read_text() == "second"
        first.write(b"st")
    assert saved.read_text() == "first"


def test_links_and_permissions_are_kept(saved):
    saved.chmod(0o750)
    link = saved.with_name("link")
    link.symlink_to(saved)
    write_atomically(link, "é\r\n")
    assert link.is_symlink()
    assert (saved.read_bytes(), saved.stat().st_mode & 0o777) == ("é\r\n".encode(), 0o750)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=write_atomically, args=(pipe, "through"))
    writer.start()
    assert pipe.read_text() == "through"
    writer.join()
    assert pipe.is_fifo()


@pytest.mark.parametrize(("name", "cause"), [("no/file", "No such file"), ("", "Is a directory")])
def test_a_wrong_place_is_named(tmp_path, name, cause):
    with pytest.raises(FileError, match=cause):
        check_writable(tmp_path / name)
    with pytest.raises(FileError, match=cause):
        write_atomically(tmp_path / name, "")
