"""Which stored texts may be run."""

import pytest
from lanescope.schedule.file_text import only_schedules

HEAD = 'import halide as hl\n\n\ndef schedule(funcs):\n    f = funcs["f"]\n    x, y = f.args()\n'


@pytest.mark.parametrize(
    ("line", "is_run"),
    [
        ("f.vectorize(x, 8, hl.TailStrategy.GuardWithIf).compute_at(hl.LoopLevel.root())", True),
        ("f.specialize((f.output_buffer().width() % 8 == 0) & (y.min() == -1)).unroll(x)", True),
        ('f.compile_to_file("a", [])', False),
        ('hl.imageio.os.rename("a", "b")', False),  # a directive's name, on something else
        ("f.split = f.unroll", False),
        ("import os", False),
    ],
)
def test_only_directives_are_run(line, is_run):
    assert only_schedules(f"{HEAD}    {line}\n") == is_run
