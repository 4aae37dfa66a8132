"""Code that is laid out as another compiler does it: a section for each function."""

import ctypes
import threading
import time

import numpy as np
import pytest
from lanescope.engine.runtime import jit
from lanescope.engine.runtime.decoding import decode
from lanescope.engine.runtime.disassembly import InstructionPlace, can_disassemble, disassemble
from lanescope.engine.runtime.isa import host_isa
from lanescope.profiler.recorders.code_image import ELSEWHERE, CodeImage
from lanescope.profiler.recorders.threads import samplers

pytestmark = pytest.mark.skipif(not can_disassemble(host_isa().triple), reason="needs x86-64 Linux")

TEXT = """
define internal i64 @helper(i64 %x) noinline section ".text.helper" {
  %y = mul i64 %x, %x
  ret i64 %y
}
define i64 @first(i64 %x) noinline section ".text.first" {
  %y = call i64 @helper(i64 %x)
  %z = xor i64 %y, %x
  ret i64 %z
}
define i64 @second(i64 %x) section ".text.second" {
  %y = call i64 @labs(i64 %x) nobuiltin
  %z = call i64 @first(i64 %y)
  ret i64 %z
}
declare i64 @labs(i64)
"""


def test_each_section_is_decoded_and_found_where_it_was_loaded():
    object_code, _ = jit.compile_object(TEXT, host_isa())
    assembly = disassemble(
        object_code, lambda name, code: [InstructionPlace(None, name)] * len(code)
    )
    library = jit.link_alone(object_code, ["first", "second"], {})
    image = CodeImage(assembly, {name: library[name] for name in ("first", "second")}, {})

    assert set(assembly.functions) == {"helper", "first", "second"}
    assert all(one.loop == one.function for one in image.instructions)
    calls = {one.symbol: image.calls_library(one) for one in image.instructions if one.symbol}
    assert calls == {"helper": False, "first": False, "labs": True}
    for index, (one, address) in enumerate(zip(image.instructions, image.addresses, strict=True)):
        if one.function == "helper":
            assert address == 0
            continue
        last = np.array([address + one.decoded.size - 1])
        assert image.index_at(last) == [index]
        (loaded,) = decode("EM_X86_64", ctypes.string_at(int(address), one.decoded.size), 0)
        assert loaded.form == one.decoded.form
    assert (
        image.addresses[[one.function for one in image.instructions].index("second")]
        == (library["second"])
    )
    assert image.index_at(np.array([0, 8, 2**63 + 8], np.uint64)).tolist() == [ELSEWHERE] * 3


@pytest.mark.parametrize("kind", samplers.SAMPLERS)
def test_a_sampler_goes_on_long_after_its_room_was_first_full(kind, monkeypatch):
    monkeypatch.setattr(samplers, "SAMPLERS", (kind,))
    room, taken = 20, []
    with samplers.sampling([threading.get_native_id()], 127_000, room, True) as sampler:
        if sampler is None:
            pytest.skip(f"this system does not allow {kind.method}")
        for _ in range(400):
            until = time.thread_time() + 0.001
            while time.thread_time() < until:
                sum(range(2000))
            taken += sampler.drain()[:, 0].tolist()
    assert 10 * room < len(taken) < 100_000  # none is given twice
    assert all(taken)
