"""Buffers stay on the device, move only when dirty, and are never seen stale."""

import gc

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.runtime import residency

from tests.support.opencl import OPENCL, commands

x, xi = hl.vars("x xi")


@pytest.fixture(scope="module")
def twice():
    source, doubled = hl.ImageParam(hl.Int(32), 1, "source"), hl.Func("doubled")
    doubled[x] = source[x] * 2
    doubled.gpu_tile(x, xi, 4)
    doubled.output_buffer().dim(0).set_stride(hl.Expr())

    def run(given, output):
        source.set(given)
        doubled.realize(output, OPENCL)
        return output

    return run


def counting():
    return hl.Buffer(np.arange(8, dtype=np.int32)).copy()


def empty():
    return hl.Buffer(hl.Int(32), [8])


def test_a_repeat_moves_nothing_and_results_come_when_asked_for(twice):
    given, output = counting(), empty()
    with commands() as seen:
        for _ in range(3):
            twice(given, output)
        assert output.device_dirty()
        assert (output[3], output[7]) == (6, 14)
    assert seen == ["copy in source", *["kernel doubled_s0"] * 3, "copy out doubled"]


def test_a_changed_input_moves_again(twice):
    array = np.arange(8, dtype=np.int32)
    given, output = hl.Buffer(array), empty()
    twice(given, output)
    given[1] = 50
    assert twice(given, output)[1] == 100
    array[2] = 60
    given.set_host_dirty()
    assert twice(given, output)[2] == 120


def test_one_pipelines_output_feeds_the_next_on_the_device(twice):
    with commands() as seen:
        result = twice(twice(counting(), empty()), empty())
    assert [command for command in seen if "copy" in command] == ["copy in source"]
    assert np.array(result).tolist() == list(range(0, 32, 4))


def test_the_cpu_sees_results_and_the_device_sees_the_cpus(twice):
    middle, plus = twice(counting(), empty()), hl.Func("plus")
    plus[x] = middle[x] + 1
    assert np.array(plus.realize([8])).tolist() == list(range(1, 16, 2))
    sevens = hl.Func("sevens")
    sevens[x] = 7
    sevens.realize(middle)
    assert np.array(twice(middle, empty())).tolist() == [14] * 8


def test_the_scripts_own_array_is_filled_at_once_and_its_gaps_are_kept(twice):
    array = np.full(16, -1, np.int32)
    twice(counting(), hl.Buffer(array[::-2]))
    assert array[::-2].tolist() == list(range(0, 16, 2))
    assert array[::2].tolist() == [-1] * 8


def test_a_buffer_can_be_both_input_and_output(twice):
    both = counting()
    twice(both, both)
    assert np.array(twice(both, both)).tolist() == list(range(0, 32, 4))


def test_results_survive_a_change_of_shape_and_a_free(twice):
    moved, freed = twice(counting(), empty()), twice(counting(), empty())
    moved.set_min([100])
    freed.device_free()
    assert not freed.has_device_allocation()
    assert (moved[103], freed[3]) == (6, 6)


def test_an_output_that_is_updated_in_place_moves_in():
    f = hl.Func("f")
    f[x] = hl.undef(hl.Int(32))
    f[x] += 10
    f.update().gpu_tile(x, xi, 4)
    output = counting()
    for _ in range(2):
        f.realize(output, OPENCL)
    assert np.array(output).tolist() == list(range(20, 28))


def test_unread_results_go_with_their_buffer(twice):
    given = counting()
    twice(given, empty())
    gc.collect()
    before = len(residency.copies)
    for _ in range(20):
        twice(given, empty())
    gc.collect()
    assert len(residency.copies) <= before
