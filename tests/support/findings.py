"""Small scripts for the rules, profiled so that their findings do not depend on any timing."""

import textwrap

import pytest
from lanescope.engine.runtime.isa import host_isa
from lanescope.profiler import formats
from lanescope.profiler.options import Options
from lanescope.programs import Program, run_program
from lanescope.rewrite.trials import try_fixes

HERE = "# here"  # marks the line of the finding
PRELUDE = """\
import halide as hl
import numpy as np

x, y, xi, yi = hl.vars("x y xi yi")
f, g = hl.Func("f"), hl.Func("g")


def data(*shape, type=np.float32):
    return hl.Buffer(np.random.default_rng(1).integers(0, 100, shape).astype(type), "image").copy()


"""


class Case:
    """On a simulated machine from a file, unless `target` says otherwise."""

    def __init__(self, folder, text, target="sim:zen3", recordings=1, **settings):
        self.path, self.target = folder / "case.py", target
        self.text = PRELUDE + textwrap.dedent(text)
        self.settings = {key: str(value) for key, value in settings.items()}
        if "sim" in target.split(":"):
            self.settings = {"cores": "1", "instructions": "1"} | self.settings
        self.path.write_text(self.text)
        options = Options(target, 1, images=False, settings=self.settings)
        self.capture = run_program(Program(self.path), options)
        self.capture.check()
        self.recording, *others = self.capture.profile().recordings
        assert len(others) == recordings - 1
        formats.validate(self.recording)

    @property
    def rules(self):
        return [finding.rule for finding in self.recording.findings]

    def finding(self, rule):
        """Checks that the rule fired on the marked line, and says all that it must."""
        assert rule in self.rules
        finding = self.recording.findings[self.rules.index(rule)]
        line = self.recording.sites[finding.site].span.line
        assert HERE in self.text.split("\n")[line - 1], f"it is on line {line}"
        assert finding.message and finding.advice and any(map(str.isdigit, finding.evidence))
        assert 0.05 <= finding.cost <= 1
        return finding

    def try_fixes(self, fixes, under_halide=False, **more):
        options = Options(self.target, settings=self.settings)
        return try_fixes(self.capture, self.capture.calls[0], fixes, options, under_halide, **more)

    def gain(self, rule):
        """Of the best of the rule's own fixes. Each must build, and keep the output."""
        trial = self.try_fixes(own_fixes(self.finding(rule)))
        for attempt in trial.attempts:
            assert attempt.here.outputs in ("same", "rounding"), (attempt.here.detail, trial.diff())
        return trial.best.here.gain


def own_fixes(finding):
    """Without those of the tuner's space."""
    return [fix for fix in finding.fixes if not fix.around]


def use_avx2(monkeypatch):
    """The same instructions on every host."""
    if not {"avx2", "fma"} <= host_isa().features:
        pytest.skip("the simulated machine runs AVX2 code")
    monkeypatch.setenv("HL_JIT_TARGET", "x86-64-linux-avx2")
