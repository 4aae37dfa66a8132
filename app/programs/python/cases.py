"""Runs operator test cases under pytest, each in a profile of its own."""

from __future__ import annotations

import linecache
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence

import pytest

from ...base.errors import LanescopeError
from ...base.files import FileError
from ...base.source import Span
from ...profiler.cases import CaseResult, forget_others, keep_result
from ...profiler.options import Options, Progress, no_progress
from ...profiler.profile import Profile
from ...profiler.recording import Recording
from ...profiler.session import Session
from ...profiler.target_table import traits_of
from ..capture import process_state
from ..program import Program
from .failures import explain
from .listening import listening
from .real_halide import watching
from .run import capturing_children
from .script import Script, our_halide

Listener = Callable[[CaseResult, Sequence[Recording]], object]
# pytest-qt would load Qt, the cache would leave a folder in the user's project, and a crash is
# explained without a traceback.
_PYTEST_ARGUMENTS = (
    *("-q", "--capture=sys", "--tb=short"),
    *("-p", "no:pytest-qt", "-p", "no:cacheprovider", "-p", "no:faulthandler"),
)
_LONGEST_MESSAGE = 4000


def run_cases(
    path: str,
    options: Options,
    on_result: Listener,
    pytest_arguments: Sequence[str] = (),
    progress: Progress = no_progress,
    program: Program | None = None,
) -> list[CaseResult]:
    """`path` is a folder, a file or FILE::CASE. Raises LanescopeError where nothing could run.

    `program` gives the working folder, the threads and the Python environment.
    """
    program = program or Program.from_here(path)
    file = path.partition("::")[0]
    if not os.path.exists(file):
        raise LanescopeError(f"{file}: there is no such file or folder")
    Session(options)  # checks the options
    uses_real_halide = traits_of(options.target).compiler == "halide"
    is_selective = bool(pytest_arguments) or file != path
    plugin = _Profiling(program, options, on_result, progress, is_selective)
    linecache.clearcache()
    # Bytecode is checked by the second, which would miss a quick edit.
    former, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with (
            process_state(program),
            Script(program).environment(),
            watching() if uses_real_halide else our_halide(),
        ):
            arguments = [*_PYTEST_ARGUMENTS, "--continue-on-collection-errors", *pytest_arguments]
            status = pytest.main([*arguments, os.path.join(".", path)], [plugin])
    finally:
        sys.dont_write_bytecode = former
    if status == pytest.ExitCode.INTERRUPTED:
        raise LanescopeError(f"{path}: the test cases were interrupted")
    if (
        status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
        and not plugin.results
    ):
        raise LanescopeError(f"{path}: pytest could not run it, for the reason that it printed")
    if not plugin.results:
        remedy = "A test case is a function named test_..., in a file named test_....py."
        raise LanescopeError(f"{path}: no test cases were found", remedy=remedy)
    return plugin.results


class _Profiling:
    """The pytest plugin."""

    def __init__(
        self,
        program: Program,
        options: Options,
        on_result: Listener,
        progress: Progress,
        is_selective: bool,
    ) -> None:
        self._options, self._on_result, self._is_selective = options, on_result, is_selective
        self._program, self._progress = program, progress
        self.results: list[CaseResult] = []
        self._names: dict[str, list[str]] = defaultdict(list)  # of the cases in each file
        self._running: CaseResult | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        if hasattr(config.option, "numprocesses"):  # xdist's workers would go unprofiled
            config.option.numprocesses = 0
        return (yield)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._names[str(item.path.resolve())].append(_name_of(item))

    def pytest_exception_interact(
        self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo
    ) -> None:
        if isinstance(node, pytest.Collector) and call.excinfo:
            result = CaseResult(str(node.path.resolve()), "", self._options.target, "error")
            error = call.excinfo.value
            _blame(result, error.__cause__ or error)
            self._names[result.file].append("")
            self._finish(result, [])

    def pytest_collection_finish(self) -> None:
        for file, names in () if self._is_selective else self._names.items():
            forget_others(file, self._options.target, names)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Fixtures are inside the profile too, so that nothing quietly runs on another target."""
        file, name, line = str(item.path.resolve()), _name_of(item), (item.location[1] or 0) + 1
        result = self._running = CaseResult(file, name, self._options.target)
        result.order, result.span = self._names[file].index(name), Span(file, line, 0, line, 0)
        self._progress(result.title, len(self.results) / max(len(item.session.items), 1))
        session, profile = Session(self._options), Profile()
        on_halide = session.target.traits.compiler == "halide"
        with listening(session), capturing_children(self._program, session, on_halide):
            outcome = yield
        try:
            session.finish(profile)
        except LanescopeError as error:
            result.status, result.message = "error", f"it could not be profiled: {error}"
        self._finish(result, profile.recordings)
        return outcome

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        result = self._running
        if result and not result.is_fault and not report.passed:
            if report.skipped:
                result.status = "skipped"
                why = call.excinfo.value if call.excinfo else ""
                result.message = (
                    f"expected to fail: {why}" if hasattr(report, "wasxfail") else str(why)
                )
            else:
                result.status = "failed" if report.when == "call" else "error"
                result.message = report.longreprtext
                if call.excinfo:
                    _blame(result, call.excinfo.value)
        return report

    def _finish(self, result: CaseResult, recordings: Sequence[Recording]) -> None:
        result.time, result.message = time.time(), result.message[:_LONGEST_MESSAGE]
        cycles = [each.cycles for each in recordings if each.cycles is not None]
        seconds = [each.seconds.median for each in recordings if each.seconds]
        result.cycles = sum(cycles) if cycles else None
        result.seconds = sum(seconds) if seconds else None
        try:
            keep_result(result, recordings)
        except FileError as error:
            print(f"The result of {result.title} was not kept: {error}", file=sys.stderr)
        self.results.append(result)
        self._on_result(result, recordings)


def _name_of(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2] or item.name


def _blame(result: CaseResult, error: BaseException) -> None:
    explained = explain(error, result.file)
    result.message = "\n".join(filter(None, (explained.cause, explained.remedy)))
    result.span = explained.span or result.span
