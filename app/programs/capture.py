"""What one run of a program leaves: its calls, and its sources as they ran."""

from __future__ import annotations

import contextlib
import dataclasses
import linecache
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import LanescopeError
from ..base.generator_settings import SettingsByGenerator
from ..base.scopes import Edit
from ..base.user_files import is_users_file, read_source, remember_python
from ..profiler.calls import Call
from ..profiler.options import Options
from ..profiler.profile import Profile
from ..profiler.session import Session, no_such_pipeline, profile_calls
from ..profiler.target_table import traits_of
from .program import Program

_IMPORTS_HALIDE = re.compile(r"^\s*(import\s+([\w., ]+,\s*)?|from\s+)halide\b", re.MULTILINE)
_IMPORTS_OURS = re.compile(r"^\s*(import|from)\s.*\blanescope\b.*\bhalide\b", re.MULTILINE)


@dataclass
class Capture:
    """It pickles, less the times of the program's own calls."""

    program: Program
    options: Options
    calls: list[Call]  # one of each kind, in the program's order
    names: list[str]  # of the pipelines that ran, even those that `options` leaves out
    sources: dict[str, str]
    variables: dict[str, str]  # the environment as the program left it
    notes: list[str]  # on what could not be captured
    failure: LanescopeError | None = None
    was_stopped: bool = False
    edits: list[Edit] = field(default_factory=list)  # where it defined and scheduled its Funcs
    generators: SettingsByGenerator = field(default_factory=dict)
    _session: Session | None = field(default=None, repr=False)

    @property
    def imports_halide(self) -> bool:
        """Whether the program is written for Halide itself, and not for `lanescope.halide`."""
        text = "\n".join(self.sources.values())
        return bool(_IMPORTS_HALIDE.search(text)) or not _IMPORTS_OURS.search(text)

    def check(self) -> None:
        """Raises the error that the program ended with. Deliver any results first."""
        if self.failure is not None:
            raise self.failure

    def calls_of(self, name: str | None = None) -> list[Call]:
        """Of that pipeline, or else of the first that ran. Raises an error if there are none."""
        wanted = name or next((call.name for call in self.calls), None)
        if found := [call for call in self.calls if call.name == wanted]:
            return found
        self.check()
        if name and self.names:
            raise no_such_pipeline(name, self.names)
        raise LanescopeError(
            f"{self.program.name} realised no pipeline",
            remedy="Call realize() on a Func or a Pipeline in it.",
        )

    def call_for(self, name: str | None, shapes: str | None = None) -> Call:
        """The call that a recording is of, by its name and its fact "shapes"."""
        calls = self.calls_of(name)
        return next((call for call in calls if call.facts()["shapes"] == shapes), calls[0])

    def on_target(self, options: Options) -> Capture:
        """The same calls, to be profiled in another way."""
        return dataclasses.replace(self, options=options, _session=None)

    def profile(self, live: bool = False) -> Profile:
        """Raises the program's error only if there is nothing to show."""
        session, self._session = self._session, None
        with self.surroundings():
            if session is None:
                profile = profile_calls(self.calls, self.options, live)
            else:
                profile = Profile()
                try:
                    session.finish(profile, live)
                except LanescopeError as error:
                    self.failure = self.failure or error
        if not profile.recordings:
            self.check()
        if arguments := shlex.join((*self.program.arguments, *self.program.generator_arguments)):
            for recording in profile.recordings:
                recording.facts["arguments"] = arguments
        # A reader needs these texts even where no site lies in them.
        for file in map(str, filter(None, (self.program.path, self.program.schedule))):
            for recording in profile.recordings if file in self.sources else ():
                recording.sources.setdefault(file, self.sources[file])
        return profile

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        """Hold it while working on the calls, for their source lines and `HL_NUM_THREADS`."""
        with process_state(self.program, self.variables):
            for path, text in self.sources.items():
                remember_python(path, text)
            try:
                yield
            finally:
                for path in self.sources:
                    linecache.cache.pop(path, None)

    def is_of(self, program: Program) -> bool:
        """Whether it is the same program, and each source that it used is unchanged."""
        if dataclasses.replace(program, texts=self.program.texts) != self.program:
            return False
        try:
            return all(
                text == (program.texts[path] if path in program.texts else read_source(path))
                for path, text in self.sources.items()
            )
        except LanescopeError:
            return False

    def serves(self, options: Options) -> bool:
        """Whether a run with these options would have made no other calls."""
        own, other = traits_of(self.options.target), traits_of(options.target)
        is_alike = (own.compiler, own.runs_on == "gpu") == (other.compiler, other.runs_on == "gpu")
        return is_alike and self.options.pipeline in (None, options.pipeline) and bool(self.calls)

    def __getstate__(self) -> dict[str, object]:
        failure = self.failure and LanescopeError(*self.failure.args)
        return vars(self) | {"_session": None, "options": self.options.quiet(), "failure": failure}


def capture(
    program: Program, options: Options, timed: bool, run: Callable[[Program, Session], object]
) -> Capture:
    failure, was_stopped = None, False
    with process_state(program):
        session = Session(options, timed)
        linecache.clearcache()
        try:
            run(program, session)
        except LanescopeError as error:
            failure = error
        except KeyboardInterrupt:
            if not session.has_results:
                raise
            was_stopped = True
            session.notes.append("The program was stopped. These are the calls that it had made.")
        finally:
            options.can_stop(False)
            sources = _take_sources()
        calls, names, variables = session.calls, list(session.names), dict(os.environ)
    return Capture(
        program,
        options,
        calls,
        names,
        sources,
        variables,
        session.notes,
        failure,
        was_stopped,
        session.edits,
        session.generators,
        session,
    )


def _take_sources() -> dict[str, str]:
    """A kind leaves each text in `linecache` as it ran."""
    cached = [(path, entry) for path, entry in linecache.cache.items() if len(entry) == 4]
    linecache.clearcache()
    return {
        path: "".join(entry[2]) for path, entry in cached if entry[1] is None or is_users_file(path)
    }


@contextlib.contextmanager
def process_state(program: Program, variables: Mapping[str, str] | None = None) -> Iterator[None]:
    """Its working folder and environment variables, which are put back afterwards."""
    former_variables, former_folder = dict(os.environ), Path("/")
    with contextlib.suppress(OSError):  # ours may be gone, and a new script's not made yet
        former_folder = Path.cwd()
    try:
        with contextlib.suppress(OSError):
            os.chdir(program.folder or program.path.parent)
        if variables is not None:
            _set_variables(variables)
        elif program.threads:
            os.environ["HL_NUM_THREADS"] = str(program.threads)
        yield
    finally:
        _set_variables(former_variables)
        with contextlib.suppress(OSError):
            os.chdir(former_folder)


def _set_variables(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update({k: v for k, v in variables.items() if os.environ.get(k) != v})
