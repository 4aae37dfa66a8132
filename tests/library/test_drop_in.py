"""One generator, built by Halide and by Lanescope, and called in every way."""

import os
import subprocess
import sys
from ctypes import CFUNCTYPE, c_bool, c_float, c_int32, c_void_p
from pathlib import Path

import numpy as np
import pytest
from lanescope import cli

from tests.support.libraries import Buffer, Linked

CASES = Path(__file__).with_name("cases")
GLOW = CASES / "glow.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    words = ["-g", "glow", "-f", "theirs", "-o", folder, "target=host"]
    subprocess.run([sys.executable, GLOW, *words], check=True)
    shared = ["build", str(GLOW), "--out", str(folder), "--no-timing"]
    named = ["--shape", "output=32x5 peaks.0=5 radius=2"]
    assert cli.main([*shared, "--name", "glow", *named]) == 0
    assert cli.main([*shared, "--name", "alone", "--no-halide"]) == 0
    return folder


@pytest.fixture(scope="module")
def linked(folder):
    return [Linked(folder / f"{name}.a") for name in ("theirs", "glow", "alone")]


class Call:
    """The one at the generator's estimates, unless it is changed."""

    def __init__(self, width=64, height=12, radius=3, gain=1.5, padding=0, low=0, offset=0):
        wide = width + radius - 1
        self.memory = np.random.default_rng(0).integers(0, 250, 4096, np.uint8)
        rows = self.memory[offset:][: height * (wide + padding)].reshape(height, -1)
        self.input = Buffer.of(rows[:, :wide], (0, low))
        self.output = Buffer.of(np.zeros((height, width), np.uint8), (0, low))
        self.peaks = [Buffer.of(np.zeros(height, each), [low]) for each in (np.int32, np.float32)]
        self.gain, self.radius = c_float(gain), c_int32(radius)

    def on(self, function):
        """All that a caller can see afterwards."""
        buffers = self.input, self.output, *self.peaks
        status = function(self.gain, buffers[0], c_bool(), self.radius, *buffers[1:])
        buffers = [each for each in buffers if each and not status]
        return status, [(each.data.tolist(), each.shape.tolist()) for each in buffers]


def changed(which, **fields):
    call = Call()
    for name, value in fields.items():
        setattr(getattr(call, which) if which else call, name, value)
    return call


def overlapping():
    call = Call()
    call.output = Buffer.of(call.memory[700:][: 64 * 12].reshape(12, 64))
    return call


def saturated():
    call = Call()
    call.input.data[5] = 255
    return call


def test_the_metadata_is_halides(linked):
    theirs, ours, alone = (each.arguments for each in linked)
    assert ours == alone == theirs
    assert [each[0] for each in ours[:2]] == ["gain", "input"]


@pytest.mark.parametrize(
    ("make", "runs"),
    [
        (Call, "both"),
        (lambda: Call(gain=7), "both"),
        (lambda: Call(offset=6), "both"),
        (lambda: changed("input", flags=1, device=7), "both"),  # it is dirty only on the host
        (lambda: Call(32, 5, radius=2), "named"),
        (lambda: Call(32, 5), "neither"),
        (lambda: Call(width=48), "neither"),
        (lambda: Call(padding=2), "neither"),
        (lambda: Call(low=-3), "neither"),
        (lambda: changed("", radius=c_int32(2)), "neither"),
        (overlapping, "neither"),
    ],
)
def test_our_code_takes_only_the_calls_that_it_is_right_for(linked, make, runs):
    theirs, ours, alone = linked
    expected = make().on(theirs)
    assert expected[0] == 0 and theirs.ran_halide
    assert make().on(ours) == expected
    assert ours.ran_halide == (runs == "neither")
    if runs == "both":
        assert make().on(alone) == expected
    else:
        assert make().on(alone) == (-8, [])
        assert "input {0, 66, 1} {0, 12, 66}" in alone.error and "radius = 3" in alone.error


@pytest.mark.parametrize(
    ("make", "code", "words"),
    [
        (lambda: changed("", input=None), -12, "input"),
        (lambda: changed("", output=Buffer.of(np.zeros((12, 64), np.int8))), -3, "output"),
        (lambda: changed("input", dimensions=1), -43, "input"),
        (lambda: changed("input", flags=2, device=7), -44, "input"),
        (lambda: changed("output", flags=2, device=7), -44, "output"),
        (lambda: changed("input", host=None, device=7), -34, "input"),
        (lambda: Call(offset=1), -24, "input"),
        (lambda: Call(gain=-1), -9, "gain"),
        (lambda: Call(gain=9), -10, "gain"),
        (saturated, -27, "1005"),
    ],
)
def test_a_bad_call_gets_halides_error_code(linked, make, code, words):
    for function in linked:
        assert make().on(function)[0] == code
        assert words in function.error
        assert Call().on(function)[0] == 0


def test_a_bounds_query_is_answered(linked):
    def query(**sizes):
        call = Call(**sizes)
        call.input.host, call.input.shape[...] = None, 0
        return call

    theirs, ours, alone = linked
    status, buffers = query().on(theirs)
    assert status == 0 and buffers[0][1] == [[0, 66, 1, 0], [0, 12, 66, 0]]
    assert query().on(ours) == query().on(alone) == (status, buffers)
    assert query(width=40).on(ours) == query(width=40).on(theirs)
    assert query(width=40).on(alone)[0] == -8


@pytest.mark.parametrize(
    ("order", "threads"), [(("theirs", "glow", "alone"), 3), (("alone", "glow", "theirs"), 1)]
)
def test_libraries_link_together_and_serve_eight_threads(folder, order, threads):
    archives, program = (folder / f"{name}.a" for name in order), folder / "together"
    words = [CASES / "together.c", "-I", folder, *archives, "-lpthread", "-ldl", "-o", program]
    subprocess.run(["gcc", "-Wall", "-Werror", *words], check=True)
    variables = os.environ | {"HL_NUM_THREADS": str(threads)}
    done = subprocess.run([program], env=variables, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, b"%d\n" % threads)


def test_a_callers_own_thread_pool_is_used(linked):
    ours, loops = linked[1], []

    @CFUNCTYPE(c_int32, c_void_p, c_void_p, c_int32, c_int32, c_void_p)
    def par_for(context, task, first, count, closure):
        loops.append(count)
        run = CFUNCTYPE(c_int32, c_void_p, c_int32, c_void_p)(task)
        return min(run(context, first + n, closure) for n in range(count))

    expected, install = Call().on(ours), ours.library.halide_set_custom_do_par_for
    install.restype = c_void_p
    former = install(par_for)
    assert Call().on(ours) == expected and loops == [12]
    install(c_void_p(former))
    assert Call().on(ours) == expected and not ours.ran_halide
