"""What the GPU passes make, and what they refuse. No device is needed."""

import re
from itertools import pairwise

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.base.errors import HalideError
from lanescope.engine.codegen.opencl import emit_opencl
from lanescope.engine.codegen.opencl.names import CNames
from lanescope.engine.ir.stmt import For, If, walk
from lanescope.engine.lower.gpu.kernel import is_barrier
from lanescope.engine.lower.gpu.limits import DeviceLimits

from tests.support.opencl import LIKE_NVIDIA, opencl_c, planned, text_at

x, y, xi, yi = hl.vars("x y xi yi")
NVIDIA = DeviceLimits(runs_ptx=True)


def stencil(dtype=np.float32, size=512):
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.zeros((size, size), dtype), "image"))
    across, blur = hl.Func("across"), hl.Func("blur")
    across[x, y] = image[x - 1, y] + image[x, y] + image[x + 1, y]
    blur[x, y] = across[x, y - 1] + across[x, y + 1]
    return across, blur


def test_a_func_at_the_block_is_local_and_sets_the_size_of_the_group():
    across, blur = stencil()
    across.compute_at(blur.gpu_tile(x, y, xi, yi, 16, 8), x).gpu_threads(x, y)
    (kernel,) = planned(blur, [512, 512]).kernels
    assert kernel.group == (16, 10, 1)
    assert [groups.integer for groups in kernel.grid] == [32, 64, 1]
    assert [(storage.name, storage.size) for storage in kernel.local] == [("across", 160)]
    assert sum(map(is_barrier, walk(kernel.body))) == 1


def test_a_func_at_a_thread_is_private_and_needs_no_barrier():
    across, blur = stencil()
    across.compute_at(blur.gpu_tile(x, y, xi, yi, 16, 8), xi).unroll(y)
    (kernel,) = planned(blur, [512, 512]).kernels
    assert {storage.func for storage in kernel.private} == {"across"}
    assert not kernel.local
    assert not any(map(is_barrier, walk(kernel.body)))


def test_no_barrier_is_under_a_condition():
    across, blur = stencil()
    blur.gpu_tile(x, y, xi, yi, 16, 8, hl.TailStrategy.GuardWithIf)
    across.compute_at(blur, yi).gpu_threads(x)
    (kernel,) = planned(blur, [500, 500]).kernels
    assert any(map(is_barrier, walk(kernel.body)))
    for branch in walk(kernel.body):
        assert not (isinstance(branch, If) and any(map(is_barrier, walk(branch))))


def test_a_loop_that_reuses_local_memory_ends_with_a_barrier():
    across, blur = stencil()
    blur.tile(x, y, xi, yi, 32, 8).gpu_blocks(x, y).gpu_threads(xi)
    across.compute_at(blur, yi).gpu_threads(x).unroll(y)
    (kernel,) = planned(blur, [512, 512]).kernels
    (loop,) = (stmt for stmt in walk(kernel.body) if isinstance(stmt, For))
    assert is_barrier(loop.body.stmts[-1])


def test_inner_blocks_have_wide_aligned_accesses_and_no_clamps():
    _, blur = stencil()
    blur.vectorize(x, 4).gpu_tile(x, y, xi, yi, 16, 8)
    inner, edge = opencl_c(blur, [512, 512]).split("} else {")
    assert "1 <= block_x && block_x <= 6 && 1 <= block_y && block_y <= 62" in inner
    assert inner.count("*(__global const float4 *)") == 2
    assert inner.count("*(__global float4 *)") == 1
    assert not re.search(r"\b(min|max)\(", inner)
    assert "max(" in edge


def test_rows_of_an_odd_length_are_never_cast_to_vectors():
    _, blur = stencil(size=509)
    code = opencl_c(blur.vectorize(x, 4).gpu_tile(x, y, xi, yi, 16, 8), [509, 509])
    assert "float4 *" not in code
    assert "vload4" in code
    assert "vstore4" in code


def test_each_line_of_c_leads_to_the_script():
    across, blur = stencil()
    across.compute_at(blur.gpu_tile(x, y, xi, yi, 16, 8), x).gpu_threads(x, y)
    plan = planned(blur, [512, 512])
    listing = emit_opencl(plan.kernels, LIKE_NVIDIA, []).listing
    sources = {line.strip(): text_at(site.span) for line, site in zip(*listing, strict=True)}
    for start, source in (
        ("across[", "across[x, y] ="),
        ("blur[", "blur[x, y] ="),
        ("barrier(", "compute_at"),
        ("__local", "compute_at"),
    ):
        (found,) = {text for line, text in sources.items() if line.startswith(start)}
        assert source in found


def test_a_buffer_that_changes_is_never_loaded_in_an_arm_of_a_choice():
    data, best, r = hl.Buffer(np.zeros((5, 8), np.int8), "data"), hl.Func("best"), hl.RDom([(0, 5)])
    best[x] = (hl.i8(0), hl.i8(0))
    stays = data[x, r.x] < best[x][0]
    best[x] = tuple(hl.select(stays, best[x][n], data[x ^ n, r.x]) for n in range(2))
    best.update().reorder(x, r.x).split(x, x, xi, 4).reorder(xi, r.x, x).gpu_blocks(x).gpu_threads(
        xi
    )
    choices = [line for line in opencl_c(best, [8]).splitlines() if "?" in line]
    assert choices
    assert not any(re.search(r"\?.*best_\d\[", line) for line in choices)


@pytest.mark.parametrize(
    ("value", "fences"),
    [
        (lambda a, b: hl.min(a, -b), 1),
        (lambda a, b: hl.max(a * b, a - b), 2),
        (lambda a, b: hl.select(a > b, a - b, 0), 1),
        (lambda a, b: hl.clamp(x // 3 - 1, 0, 3) + a, 1),
        (lambda a, b: -a // b, 1),
        (lambda a, b: hl.min(a + b, 3), 1),
        (lambda a, b: hl.i32(hl.clamp(a, 0, 2) == 2), 1),
        (lambda a, b: hl.max(hl.min(a, b), (a & 255) + (b & 255) // 2), 0),
        (lambda a, b: hl.i32(hl.min(hl.f32(a), -hl.f32(b))), 0),
    ],
)
def test_on_nvidia_negations_and_clamps_are_fenced(value, fences):
    data, f = hl.Buffer(np.zeros((2, 32), np.int32)), hl.Func("f")
    f[x] = value(data[x, 0], data[x, 1])
    body = opencl_c(f.gpu_tile(x, xi, 32), [32], NVIDIA).partition("__kernel")[2]
    assert body.count("ls_fence") == fences
    assert "asm" not in opencl_c(f, [32])


def test_a_negation_is_followed_through_a_register():
    data, r = hl.Buffer(np.zeros((40, 32), np.int32)), hl.RDom([(0, 40)])
    fences = []
    for sample in (data[x, 0], -data[x, 0]):
        best, f = hl.Func("best"), hl.Func("f")
        best[x] = sample
        best[x] = hl.max(best[x], data[x, r.x])
        f[x] = best[x]
        fences.append("ls_fence" in opencl_c(f.gpu_tile(x, xi, 32), [32], NVIDIA))
    assert fences == [False, True]


def test_narrow_integers_are_cut_to_size_only_where_they_may_overflow():
    data, f = hl.Buffer(np.zeros((2, 32), np.uint8)), hl.Func("f")
    distance = hl.abs(hl.i16(data[x, 0]) - hl.i16(data[x, 1]))
    f[x] = (hl.i32(hl.i16(distance + distance // 2)), hl.i32(hl.u8(distance + 1)))
    body = opencl_c(f.gpu_tile(x, xi, 32), [32]).partition("// f")[2]
    assert re.findall(r"\bu?(?:char|short)\b", body) == ["uchar"]


def test_directives_that_do_nothing_on_a_gpu_say_so():
    across, blur = stencil()
    across.compute_root().memoize().gpu_tile(x, y, xi, yi, 8, 8)
    remarks = planned(blur.gpu_tile(x, y, xi, yi, 8, 8), [64, 64]).scheduled.remarks
    assert [remark.message for remark in remarks if remark.rule.startswith("gpu-")] == [
        "memoize has no effect on across in a pipeline for a GPU"
    ]


def test_a_group_that_is_too_large_is_refused_at_its_directive():
    across, blur = stencil()
    blur.gpu_tile(x, y, xi, yi, 32, 32)
    across.compute_at(blur, x).gpu_threads(x, y)
    with pytest.raises(HalideError, match=r"1,088 threads \(32 x 34\).*allows 1,024") as error:
        planned(blur, [512, 512])
    assert "gpu_threads(x, y)" in text_at(error.value.span)


def test_a_local_buffer_that_is_too_large_is_refused_at_its_directive():
    across, blur = stencil()
    blur.tile(x, y, xi, yi, 128, 128).gpu_blocks(x, y).gpu_threads(xi)
    across.compute_at(blur, x).gpu_threads(x)
    with pytest.raises(HalideError, match=r"bytes of local memory \(across: .*has 49,152") as error:
        planned(blur, [512, 512])
    assert "across.compute_at" in text_at(error.value.span)


def test_local_arrays_take_turns_only_where_memory_is_short():
    chain = [hl.Func(f"f{n}") for n in range(5)]
    chain[0][x] = x
    for before, after in pairwise(chain):
        after[x] = before[x] + before[x + 1]
    chain[-1].gpu_tile(x, xi, 60)
    for func in chain[:-1]:
        func.compute_at(chain[-1], x).gpu_threads(x)
    assert len(planned(chain[-1], [600]).kernels[0].local) == 4
    assert len(planned(chain[-1], [600], DeviceLimits(local_bytes=600)).kernels[0].local) == 2


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        (lambda f: f.gpu_threads(x), "outside any GPU block loop"),
        (
            lambda f: f.split(y, y, yi, 4).gpu_blocks(y).gpu_threads(yi).gpu_blocks(x),
            "inside a GPU thread",
        ),
        (lambda f: f.tile(x, y, xi, yi, 4, 4).gpu_blocks(xi, yi).gpu_blocks(x, y), "fourth nested"),
    ],
)
def test_loops_in_the_wrong_order_are_refused(schedule, cause):
    with pytest.raises(HalideError, match=cause) as error:
        planned(schedule(stencil()[1]), [64, 64])
    assert "gpu_" in text_at(error.value.span)


def test_a_device_with_no_doubles_says_so():
    f = hl.Func("f")
    f[x] = hl.f32(hl.sqrt(hl.f64(x)))
    with pytest.raises(HalideError, match="has no float64") as error:
        opencl_c(f.gpu_tile(x, xi, 8), [16], DeviceLimits(has_float64=False))
    assert "hl.sqrt" in text_at(error.value.span)


def test_buffers_that_only_kernels_see_share_memory():
    chain = [hl.Func(f"f{n}") for n in range(6)]
    chain[0][x] = x
    for before, after in pairwise(chain):
        after[x] = before[x] + before[x + 1]
    for func in chain:
        func.compute_root().gpu_tile(x, xi, 8)
    slots = planned(chain[-1], [64]).device_only
    assert [[storage.name for storage in slot] for slot in slots] == [
        ["f0", "f2", "f4"],
        ["f1", "f3"],
    ]


def test_names_avoid_the_languages_own_and_each_other():
    names = CNames()
    wanted = ["half", "min", "2d", "t1", "NAN", "size_t", "é", "a.b", "a_b", "a_b_2", "blur"]
    given = [names.fresh(name) for name in wanted]
    assert len(set(given)) == len(given)
    assert all(re.fullmatch(r"[A-Za-z]\w*", name) for name in given)
    assert not set(given) & set(wanted[:6])
    assert given[-1] == "blur"
