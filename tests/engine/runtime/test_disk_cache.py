import ctypes
import os

import pytest
from lanescope.base.errors import CompilerFault
from lanescope.engine.runtime import disk_cache, jit
from lanescope.engine.runtime.isa import host_isa

TEXT = "define i32 @answer() {\n  ret i32 42\n}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LANESCOPE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def answer():
    """What the compiled function returns, and whether it came from the cache."""
    object_code, cached = jit.compile_object(TEXT, host_isa())
    library = jit.link_alone(object_code, ["answer"], {})
    return ctypes.CFUNCTYPE(ctypes.c_int)(library["answer"])(), cached


def test_the_second_compile_is_a_hit(folder):
    assert [answer(), answer()] == [(42, False), (42, True)]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + b"\x55"])
def test_a_damaged_entry_is_replaced(folder, damage):
    answer()
    (entry,) = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [answer(), answer()] == [(42, False), (42, True)]


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.write_text("a file in the way")
    assert [answer(), answer()] == [(42, False), (42, False)]


def test_the_empty_string_turns_it_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANESCOPE_CACHE_DIR", "")
    assert [answer(), answer()] == [(42, False), (42, False)]
    assert not entries(tmp_path)


def test_the_entry_used_longest_ago_goes_first(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 16 * 2500)
    first, second, third = (f"{number:064x}" for number in range(3))
    for key in (first, second):
        disk_cache.store(key, bytes(1000))
    for age, entry in enumerate(sorted(entries(folder))):
        os.utime(entry, (age, age))
    disk_cache.fetch(first)
    disk_cache.store(third, bytes(1000))
    assert [disk_cache.fetch(key) is not None for key in (first, second, third)] == [1, 0, 1]


def test_bad_code_is_an_error_and_no_crash(folder):
    with pytest.raises(CompilerFault, match="LLVM refused"):
        jit.compile_object("define i32 @f() {\n  ret i64 1\n}", host_isa())
    needy = "declare void @absent()\ndefine void @f() {\n  call void @absent()\n  ret void\n}"
    with pytest.raises(CompilerFault, match="did not link"):
        jit.link_alone(jit.compile_object(needy, host_isa())[0], ["f"], {})
