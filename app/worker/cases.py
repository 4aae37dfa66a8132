"""The request that runs operator test cases."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..profiler.cases import CaseResult
from .messages import Context, Request
from .scripts import Script, isolated


@dataclass(frozen=True)
class RunCases(Request[list[CaseResult]]):
    """Publishes each result as it comes."""

    script: Script  # its path is the test file, or a file in the folder that holds them
    selection: str  # a folder, a file or FILE::CASE
    target: str
    runs: int | None = None
    settings: dict[str, str] = field(default_factory=dict)

    def perform(self, context: Context) -> list[CaseResult]:
        from ..profiler.options import Options
        from ..programs.python.cases import run_cases

        context.spoiled = True  # pytest and its plugins leave their state in the process
        options = Options(
            self.target, self.runs, images=False, settings=self.settings, hurried=True
        )
        with isolated(self.script, context):
            return run_cases(
                self.selection,
                options,
                lambda result, _: context.publish(result),
                (),
                context.progress,
            )
