"""The request that runs operator test cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..profiler.cases import CaseResult, ProfiledCase, case_files
from ..profiler.options import Options
from ..profiler.recording import Recording
from ..programs import Program
from .messages import Context, Request


@dataclass(frozen=True)
class RunCases(Request[list[CaseResult]]):
    """Publishes each result as it comes: from a remote host, with its recordings."""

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

        def publish(result: CaseResult, recordings: Sequence[Recording]) -> None:
            context.publish(ProfiledCase(result, list(recordings)) if self.script.host else result)

        return run_cases(
            self.selection, options, publish, progress=context.progress, program=self.script
        )

    def kinds(self) -> tuple[object, ...]:
        return *super().kinds(), ProfiledCase

    def inputs(self) -> list[Path]:
        return case_files(Path(self.selection.partition("::")[0]))

    def words(self) -> list[str]:
        return [self.target, *self.settings.values()]
