import numpy as np
import pytest
from lanescope.measure.outputs import compare_outputs

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("expected", "found", "has_floats", "verdict", "may_be_rounding"),
    [
        (np.uint8([0, 255]), np.uint8([1, 254]), True, "rounding", False),
        (np.uint8([0, 255]), np.uint8([1, 254]), False, "different", False),
        (np.uint8([0, 255]), np.uint8([255, 0]), True, "different", False),
        (np.uint8([0, 0]), np.uint8([2, 0]), True, "different", False),
        (np.array([10**9]), np.array([10**9 + 1]), False, "different", False),
        (np.array([True]), np.array([False]), True, "different", False),
        (np.float32([1, NAN, INF]), np.float32([1, NAN, INF]), True, "same", False),
        (np.float32([1, NAN, INF]), np.float32([1.00001, NAN, INF]), True, "rounding", False),
        (np.float32([1, NAN, 1000]), np.float32([1.001, NAN, 1000.001]), True, "rounding", False),
        (np.float32([1, NAN, 1000]), np.float32([2, NAN, 1001]), True, "different", True),
        (np.float32([1, NAN]), np.float32([1, 0]), True, "different", False),
        (np.float32([1, 2]), np.float32([1, NAN]), True, "different", False),
        (np.float32([1, INF]), np.float32([1, 5]), True, "different", False),
        (np.float32([1, 2]), np.float32([1, 2.001]), True, "different", True),
        (np.float32([]), np.float32([]), True, "same", False),
        (np.float32([1, 2]), np.float32([1]), True, "different", False),
    ],
)
def test_outputs_are_compared_by_their_type(expected, found, has_floats, verdict, may_be_rounding):
    check = compare_outputs([expected], [found], has_floats)
    assert (check.verdict, check.may_be_rounding) == (verdict, may_be_rounding)


def test_with_no_tolerance_outputs_must_be_equal():
    assert not compare_outputs([np.uint8([1])], [np.uint8([2])], True, 0).is_right
    assert not compare_outputs([np.float32([1])], [np.float32([1.000001])], True, 0).is_right


def test_a_difference_says_where_it_is():
    expected, found = np.zeros((2, 2, 70_000), np.int16)
    found[1, 69_000:] = 7
    assert compare_outputs([found, expected], [found, found]).detail == (
        "output 1 differs from the reference in 1,000 of 140,000 values;"
        " at [69000, 1] it is 7, not 0"
    )
