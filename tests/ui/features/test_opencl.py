from pathlib import Path

import pytest

from tests.support.ide import SMOOTH
from tests.support.languages import EXAMPLES


def is_kernel(kind):
    return kind.category == "kernel"


def test_from_f5_to_the_directive_and_the_kernel(ide):
    algorithm = SMOOTH.partition("pairs.vectorize")[0]
    schedule = 'pairs.gpu_tile(x, y, hl.Var("xi"), hl.Var("yi"), 16, 4)'
    path = ide.open(f"{algorithm}{schedule}\npairs.realize([256, 64])\n")
    ide.workspace.change_settings(path, target="opencl")
    ide.profile()
    ide.choose(ide.right_click_block(is_kernel), "Go to Source")
    assert "gpu_tile(x, y" in ide.selected_text
    ide.choose(ide.right_click_block(is_kernel), "Go to Generated Code")
    title, text = ide.selected_code()
    assert title == "OpenCL C"
    assert text.startswith("void pairs_s0(")


def test_f5_on_a_plain_program_twice(ide):
    (ide.folder / "merge_sort.cl").write_text((EXAMPLES / "merge_sort.cl").read_text())
    ide.open((EXAMPLES / "merge_sort.py").read_text(), "merge_sort.py")
    for _ in range(2):
        assert [kernel.launches for kernel in ide.profile().kernels].count(378) == 1
    ide.workspace.selection.go_to_source(ide.recording.kernels[0].site)
    assert sum(each.share for each in ide.editor.gutter.shares.values()) == pytest.approx(1)

    def is_step(kind):
        return is_kernel(kind) and kind.name == "merge_step"

    ide.choose(ide.right_click_block(is_step), "Go to Source")
    assert ide.selected_text.startswith("merge_step(queue,")
    ide.choose(ide.right_click_block(is_step), "Go to Generated Code")
    assert ide.selected_code()[1].startswith("__kernel void merge_step(")


def test_f5_on_a_c_program(ide):
    source = Path(__file__).parents[2] / "programs" / "opencl" / "cases" / "two_kernels.c"
    ide.open(source.read_text(), source.name)
    assert sorted(kernel.launches for kernel in ide.profile().kernels) == [5, 10]

    def is_mix(kind):
        return is_kernel(kind) and kind.name == "mix_pairs"

    ide.choose(ide.right_click_block(is_mix), "Go to Source")
    assert ide.selected_text.startswith("check(clEnqueueNDRangeKernel(queue, mix_pairs,")
    ide.choose(ide.right_click_block(is_mix), "Go to Generated Code")
    assert ide.selected_code()[1].startswith("__kernel void mix_pairs(")
