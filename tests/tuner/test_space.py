"""The first guess suits the pipeline and the machine, and the starting schedule can be copied."""

import re
from dataclasses import replace

import pytest
from lanescope.profiler.executable import Hardware
from lanescope.tuner.analysis import outline_of
from lanescope.tuner.space import Space, written_text
from lanescope.tuner.space.pins import pin_identity

from tests.support import tuning
from tests.support.tuning import attempt, opened

GUARD = "hl.TailStrategy.GuardWithIf"
AVX2 = Hardware("cpu", "", 2)
AVX512 = Hardware("cpu", "", 32, vector_bytes=64, vector_registers=32)

# The parts of one pipeline, as running a script takes longer than anything else here.
MIXED = (
    tuning.HEAD
    + """
c = hl.Var("c")
left, right, plane = (hl.Buffer(rng.random((192, 192), np.float32)) for _ in range(3))
rgb = hl.Buffer(rng.integers(0, 99, (192, 193, 3), np.uint8))
k, down = hl.RDom([(0, 192)]), hl.RDom([(1, 191)])
product, dots, scan, smooth, pixels, darkest = map(
    hl.Func, ["product", "dots", "scan", "smooth", "pixels", "darkest"]
)
product[x, y] = hl.sum(left[k.x, y] * right[x, k.x])
dots[x, y] = hl.sum(left[k.x, y] * right[k.x, x])
scan[x, y] = plane[x, y]
scan[x, down.x] += scan[x, down.x - 1]
smooth[x, y] = scan[x, y] * 2
pixels[c, x, y] = rgb[c, x, y] + rgb[c, x + 1, y]
darkest[x] = hl.argmin(rgb[0, x, k.x])[0]
types = [hl.Float(32)] * 3 + [hl.UInt(8), hl.Int(32)]
shapes = [[192, 192]] * 3 + [[3, 192, 192], [192]]
hl.Pipeline([product, dots, smooth, pixels, darkest]).realize(list(map(hl.Buffer, types, shapes)))
"""
)

SPECIALISED = tuning.STENCIL.replace(
    "blur.split(y, y, yi, 10).vectorize(x, 4)",
    """rows = hl.Param(hl.Int(32), "rows", 10)
blur.split(y, y, yi, rows)
blur.specialize(rows > 50).vectorize(x, 16)
blur.specialize(rows > 5).vectorize(x, 8)
blur.specialize(rows > 2).vectorize(x, 2)
blur.unroll(x, 2)""",
).replace("compute_at(blur, yi)", "compute_at(hl.LoopLevel(blur, yi))")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("mixed"), MIXED) as lab_and_outline:
        yield lab_and_outline


def directives(outline, hardware, func, genes=None):
    lines = Space(outline, hardware).plan(genes or {}).text.splitlines()
    return "".join(line for line in lines if line.startswith(f"    {func}."))


@pytest.mark.parametrize(("hardware", "lanes"), [(AVX2, 16), (AVX512, 64)])
def test_a_product_fills_the_machines_registers(mixed, hardware, lanes):
    text = directives(mixed[1], hardware, "product")
    assert f"xv, {lanes}, {GUARD})" in text
    assert re.search(r"unroll\(yi?, 6\)|yu, 6\b", text)


def test_operands_that_lie_along_the_sum_are_summed_across_the_lanes(mixed):
    assert f"xv, 4, {GUARD})" in directives(mixed[1], AVX2, "dots")
    assert (
        len(re.findall(r"sum_func\w*\.update\(0\)\.atomic", Space(mixed[1], AVX2).plan({}).text))
        == 1
    )


def test_there_are_tasks_for_every_core(mixed):
    for cores in (2, 16):
        choices = Space(mixed[1], replace(AVX2, cores=cores)).plan({}).choices
        assert 192 // choices["pixels/0 root tile y"].value >= 4 * cores


def test_a_scan_down_the_columns_is_cut_into_columns(mixed):
    assert ".parallel(x)" in directives(mixed[1], AVX2, "smooth")
    assert "compute_at(smooth, x)" in directives(mixed[1], AVX2, "scan")


def test_interleaved_channels_are_one_row(mixed):
    assert ".fuse(c, x, c)" in directives(mixed[1], AVX2, "pixels")


def test_the_first_guess_is_right_and_argmin_keeps_its_ties(mixed):
    lab, outline = mixed
    space = Space(outline, lab.hardware)
    for genes in ({}, {"*/partial lanes": "yes"}):
        outcome = attempt(lab, space.plan(genes).text)
        assert outcome.status == "ok", outcome.detail


def test_a_specialised_schedule_is_copied_as_the_call_takes_it(tmp_path):
    with opened(tmp_path, SPECIALISED) as (lab, outline):
        pinned = Space(outline, lab.hardware, ["blur"]).plan({}).text
        for text in (written_text(outline), pinned):
            assert f"blur.split(y, y, yi, 10, {GUARD})" in text
            assert re.findall(r"blur\.vectorize.*", text) == [f"blur.vectorize(x, 8, {GUARD})"]
            assert attempt(lab, text).status == "ok"
    assert outline.is_written_settled
    assert outline.digest == "bf66575a87ee9375bcd0f5b3db82018f"  # stored trials are found by it
    assert "compute_at(blur, yi)" in written_text(outline)


def test_a_pinned_study_keeps_the_key_that_format_1_gave_it(tmp_path):
    with tuning.unopened(tmp_path, tuning.HISTOGRAM) as lab:
        outline = outline_of(lab.job.calls[0])
    assert outline.digest == "1d946629e410e0da02c7a089f77147ea"
    assert repr(pin_identity(outline, ["counts"])) == (
        "[(Statement(subject='counts', calls=('compute_root()',), result=''),"
        " Statement(subject='counts.update(0)', calls=('rfactor(ry, yi)',), result='counts_intm'),"
        " Statement(subject='counts_intm', calls=('compute_root()',), result=''),"
        " Statement(subject='counts_intm.update(0)', calls=('parallel(yi)',), result=''))]"
    )


def test_a_branch_on_the_outputs_size_is_copied_whole(tmp_path):
    wide = "blur.specialize(blur.output_buffer().width() >= 16).vectorize(x, 16)"
    script = tuning.STENCIL.replace(
        "blur.split(y, y, yi, 10).vectorize(x, 4)", f"blur.split(y, y, yi, 10)\n{wide}"
    )
    with tuning.unopened(tmp_path, script) as lab:
        outline = outline_of(lab.job.calls[0])
    assert not outline.is_written_settled
    assert ".specialize(is_large).vectorize(x, 16)\n" in written_text(outline)
