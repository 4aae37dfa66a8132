import gc

import lanescope.halide as hl
import numpy as np
import pytest


def counting(module):
    buffer = module.Buffer(np.arange(24, dtype=np.int16).reshape(2, 3, 4)).copy()
    buffer.set_min([-1, 5])
    return buffer


@pytest.mark.parametrize(
    "view",
    [
        "cropped(0, 0, 2)",
        "cropped([(0, 3), (6, 1)])",
        "sliced(1, 6)",
        "sliced(0)",
        "embedded(1, 9)",
        "translated([3, -5])",
        "translated(2, 7)",
        "transposed(0, 2)",
        "transposed([2, 0, 1])",
        "reverse_axes()",
        "cropped(0, 1, 2).transposed(0, 1).copy()",
    ],
)
def test_views_are_halides(view, wheel):
    bases = [counting(module) for module in (hl, wheel)]
    found, expected = (eval(f"base.{view}", {"base": base}) for base in bases)
    assert (repr(found), found.size_in_bytes()) == (repr(expected), expected.size_in_bytes())
    assert np.array_equal(np.array(found), np.array(expected))


def test_memory_is_shared_both_ways_and_kept_alive():
    array = np.zeros((2, 3), np.float32)
    buffer = hl.Buffer(array)
    buffer[2, 1] = 0.1
    np.array(buffer, copy=False)[0, 1] = 7
    np.array(buffer)[0, 0] = 9
    assert array.tolist() == [[0, 7, 0], [0, 0, np.float32(0.1)]]
    buffer.crop(0, 1, 2)
    del array
    gc.collect()
    assert buffer[1, 0] == 7 and buffer.contains([2, 1]) and not buffer.contains([0, 0])


def test_copy_from_takes_the_common_region():
    target, seen = hl.Buffer(hl.Int(16), [4, 7, 1]), []
    target.fill(-1)
    target.copy_from(counting(hl))
    target.for_each_element(lambda at: seen.append(target[at]))
    assert [value for value in seen if value >= 0] == [1, 2, 3, 5, 6, 7]
    assert target.cropped(1, 0, 5).all_equal(-1)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        read_only,
        lambda a: a[::-1, ::2],
        lambda a: np.broadcast_to(a[0], a.shape),
    ],
)
def test_arrays_of_any_layout_can_be_read(change):
    array = change(np.arange(48, dtype=np.int32).reshape(3, 16))
    x, y, f = *hl.vars("x y"), hl.Func()
    f[x, y] = hl.Buffer(array)[x, y] + 1
    assert np.array_equal(f.vectorize(x, 4).realize(array.shape[::-1]), array + 1)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: hl.Buffer(np.zeros(2, ">u2")), ValueError, "big-endian"),
        (lambda: hl.Buffer(np.zeros(2, complex)), ValueError, "complex128"),
        (lambda: hl.Buffer(np.zeros(9, np.uint8)[1:].view(np.int32)), ValueError, "not aligned"),
        (lambda: hl.Buffer([1, 2]), TypeError, "not list"),
        (lambda: hl.Buffer(hl.Int(8), [-1]), hl.HalideError, "sizes"),
        (lambda: hl.Buffer(hl.Int(64), [1 << 30] * 2), hl.HalideError, "no memory"),
        (lambda: counting(hl)[0, 0, 0], IndexError, "axis 1 with min=5"),
        (lambda: counting(hl)[0], ValueError, "dimensions"),
        (lambda: counting(hl).cropped(0, 0, 4), hl.HalideError, r"covers \[-1, 2\]"),
        (lambda: counting(hl).fill(1 << 15), RuntimeError, "not a value of int16"),
        (lambda: hl.Buffer.make_bounds_query(hl.Int(8), [9])[8], hl.HalideError, "no memory"),
    ],
)
def test_bad_input_names_its_cause(action, error, message):
    with pytest.raises(error, match=message):
        action()
