"""The request that runs operator test cases."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..profiler.cases import CaseResult
from ..profiler.options import Options
from ..programs import Program
from .messages import Context, Request


@dataclass(frozen=True)
class RunCases(Request[list[CaseResult]]):
    """Publishes each result as it comes."""

    script: Program  # its path is the test file, or a file in the folder that holds them
    selection: str  # a folder, a file or FILE::CASE
    target: str
    runs: int | None = None
    settings: dict[str, str] = field(default_factory=dict)

    def perform(self, context: Context) -> list[CaseResult]:
        from ..programs.python.cases import run_cases

        context.needs_restart = True  # pytest and its plugins leave their state in the process
        options = Options(
            self.target, self.runs, images=False, settings=self.settings, is_quick=True
        )
        return run_cases(
            self.selection,
            options,
            lambda result, _: context.publish(result),
            progress=context.progress,
            program=self.script,
        )
