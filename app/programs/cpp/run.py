"""Runs a C++ program once under the shim, and gives a session its calls."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from ... import halide as hl
from ...base.errors import HalideError, LanescopeError
from ...base.processes import program_failure
from ...base.source import HEADER_SUFFIXES
from ...base.user_files import remember_python
from ...halide.generators.arguments import GeneratorArguments, parse_arguments
from ...halide.pipelines.declarations import asked_target
from ...profiler.call_log import Entry
from ...profiler.calls import Call
from ...profiler.formats.units import plural
from ...profiler.options import RUNNING, Progress
from ...profiler.session import Session
from ..program import Program
from . import messages as m
from .build import Builder
from .connection import Connection, ProgramEnded
from .externs import ProgramExterns, UncheckedCall
from .generators import Order, check_arguments, in_generator, orders_for, settings_of
from .locator import Locator
from .phases import CppPhases
from .pipelines import CppPipeline
from .project import project_of
from .texts import Texts

MOST_PIPELINES = 256  # that the program may still call; the least recently used is dropped
_MOST_RUNNING = 64  # calls that have begun, and may have failed


def run(program: Program, session: Session) -> None:
    with built(program, session.options.progress) as (builder, executable):
        observer = _Observer(program, session, builder, executable)
        failure = observer.run()
        while observer.orders:  # a Generator that fails ends the program before the others
            observer = _Observer(program, session, builder, executable, observer.orders)
            if further := observer.run():
                print(further, file=sys.stderr)
    if failure:
        raise failure


@contextlib.contextmanager
def built(
    program: Program, progress: Progress, uses_halide: bool = True
) -> Iterator[tuple[Builder, Path]]:
    """The executable lasts as long as the block. Nothing is run."""
    texts = Texts({Path(path): text for path, text in program.texts.items()})
    sources = [p for p in (program.path, *program.more_paths) if p.suffix not in HEADER_SUFFIXES]
    if not sources:
        raise LanescopeError(
            f"{program.name} is a header", remedy="Run the source file that includes it."
        )
    project = project_of(sources, program.flags, program.folder or program.path.parent)
    with tempfile.TemporaryDirectory(prefix="lanescope-cpp-") as folder:
        builder = Builder(project, texts, Path(folder), progress, uses_halide)
        try:
            executable = builder.executable()
        finally:
            for path in filter(texts.exists, {*sources, *builder.files}):
                remember_python(str(path), texts.text(path))
        yield builder, executable


def _has_main(executable: Path) -> bool:
    with executable.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        symbols = table.get_symbol_by_name("main") if isinstance(table, SymbolTableSection) else ()
        return any(each["st_shndx"] != "SHN_UNDEF" for each in symbols or ())


class _Observer:
    def __init__(
        self,
        program: Program,
        session: Session,
        builder: Builder,
        executable: Path,
        left: Sequence[Order] = (),
    ) -> None:
        """`left` are the Generators that an earlier run did not reach."""
        self._program, self._session, self._builder = program, session, builder
        self._executable = executable
        self._locator = Locator(executable, builder.files, builder.texts, program.path)
        self._library = cache(builder.library)
        self._pipelines: OrderedDict[int, CppPipeline] = OrderedDict()
        self._called: set[tuple[str, ...]] = set()  # the pipelines, by their outputs
        self._running: dict[int, Call] = {}
        self._externs = ProgramExterns(executable, session.target.variables())
        self._unchecked: dict[int, UncheckedCall] = {}
        self._early_runs: Counter[int] = Counter()  # that other threads end during a check
        self._entries: dict[int, Entry | None] = {}
        self._phases = CppPhases(session.phases, self._locator, self._pipelines, self._entries)
        self._missed = self._threads = 0
        self._generators: list[m.GeneratorDump] | None = None
        self.orders, self._is_resumed = list(left), bool(left)
        self._ports: dict[str, list[str]] = {}  # of the Generators that are built
        self._failure: LanescopeError | None = None

    def run(self) -> LanescopeError | None:
        """Gives the first failure."""
        session, arguments = self._session, self._program.arguments
        if not _has_main(self._executable) and not {"-g", "-o"} & set(arguments):
            arguments = ()  # unless they are for Halide's own `main`, they go to the Generators
        target = "-".join(["host", *sorted(session.features)])
        variables = (
            dict.fromkeys(("HL_JIT_TARGET", "HL_TARGET"), target) if session.features else {}
        )
        variables |= session.target.variables()
        session.options.progress(RUNNING, None)
        sys.stdout.flush()
        self._phases.begin(self._program.path.name)
        with Connection([self._executable, *arguments], None, variables) as connection:
            with contextlib.suppress(ProgramEnded), contextlib.ExitStack() as stack:
                stack.callback(session.phases.end)
                self._phases.watch(connection.process_id)
                for message in connection.messages():
                    self._take(message, connection)
            status = connection.wait()
        self._follow_threads()
        if self._generators is None and not self._failure:
            self._add_those_never_called()
        if self._missed:
            session.notes.append(
                f"Left out: {plural(self._missed, 'call')} of pipelines that were compiled before"
                f" the latest {MOST_PIPELINES}."
            )
        if status and not self._failure:
            self._failure = program_failure(self._program.name, status)
        if self.orders:
            self.orders.pop(0)  # it has ended the program
        return self._failure

    def _follow_threads(self) -> None:
        """Repeats get the pool that the program chose, as they do from a script's environment."""
        usual = os.environ.get("HL_NUM_THREADS") or str(os.cpu_count())
        if self._threads and str(self._threads) != usual and not self._program.threads:
            os.environ["HL_NUM_THREADS"] = str(self._threads)
            self._session.notes.append(
                f"The program's last call had {plural(self._threads, 'thread')}, by its own choice,"
                " and so have the repeats. --threads sets another number."
            )

    def _take(self, message: m.Message, connection: Connection) -> None:
        match message:
            case m.NewSites():
                self._locator.add(message)
            case m.PipelineDump(number):
                self._pipelines[number] = CppPipeline(
                    message, connection, self._locator, self._library
                )
                if len(self._pipelines) > MOST_PIPELINES:
                    self._pipelines.popitem(last=False)
                connection.resume()
            case m.Called():
                self._phases.note_called(message)
                self._begin(message, connection)
                connection.resume()
                connection.send(["outputs"] if message.number in self._unchecked else [])
            case m.Returned(number):
                self._check(number, connection)
                connection.resume()
            case m.Ran(number, runs):
                self._count(number, runs)
            case m.PoolSize(threads):
                self._threads = threads
            case m.Spent():
                self._phases.add(message)
            case m.Failed(text, site):
                cause = text.strip().removeprefix("Error:").strip()
                self._failure = HalideError(cause, self._locator.expression(site))
                if self.orders:
                    self._failure = in_generator(self.orders[0].arguments.name, self._failure)
            case m.GeneratorList(generators):
                self._generators = generators
                if not self._is_resumed:
                    self._plan(generators)
                self._order_next(connection)
            case m.GeneratorBuilt(ports):
                order = self.orders.pop(0)
                self._ports[order.arguments.name] = [name for name, _ in ports]
                self._order_next(connection)
                self._add_estimated(
                    self._pipelines.popitem()[1], order.arguments, ports, order.params
                )

    def _begin(self, called: m.Called, connection: Connection) -> None:
        if (pipeline := self._pipelines.get(called.pipeline)) is None:
            return
        self._pipelines.move_to_end(called.pipeline)
        self._called.add(tuple(pipeline.dump.outputs))
        if self._session.options.pipeline not in (None, pipeline.name):
            self._session.names[pipeline.name] = self._entries[called.number] = None
            return
        try:
            call, fetch = pipeline.call(called, connection)
            call = self._scheduled(call)
            if entry := self._session.kept_like(call):
                self._entries[called.number] = entry
            else:
                fetch()
                self._expect(called, call, connection)
        except LanescopeError as error:  # the program still runs to its end
            self._failure = self._failure or error
            self._entries[called.number] = None
        if len(self._running) > _MOST_RUNNING:
            del self._running[next(iter(self._running))]

    def _expect(self, called: m.Called, call: Call, connection: Connection) -> None:
        made: Call | UncheckedCall = call
        if self._session.target.traits.compiler == "halide":  # ours takes no extern function
            made = self._externs.prepare(call, called.outputs, connection)
        if isinstance(made, UncheckedCall):
            self._unchecked[called.number] = made
        else:
            self._running[called.number] = made

    def _check(self, number: int, connection: Connection) -> None:
        self._session.options.progress("Checking the extern functions", None)
        try:
            self._running[number] = self._externs.checked(self._unchecked.pop(number), connection)
        except LanescopeError as error:
            self._failure = self._failure or error
            self._entries[number] = None
        self._session.options.progress(RUNNING, None)

    def _count(self, number: int, runs: int) -> None:
        if number in self._unchecked:
            self._early_runs[number] += runs
        elif call := self._running.pop(number, None):
            self._entries[number] = self._add(call, runs + self._early_runs.pop(number, 0))
        elif number not in self._entries:
            self._missed += runs
        elif entry := self._entries[number]:
            entry.count += runs

    def _add(self, call: Call, count: int = 1) -> Entry | None:
        entry = self._session.add(call, count)
        self._session.options.can_stop(True)
        return entry

    def _scheduled(self, call: Call) -> Call:
        schedule, chosen = self._program.schedule, self._session.options.pipeline
        return call.rescheduled(schedule) if schedule and chosen in (None, call.name) else call

    def _add_those_never_called(self) -> None:
        """At their estimates. Of one that is compiled for several targets, the first."""
        compiled = [each for each in self._pipelines.values() if not (each.is_jit and self._called)]
        for pipeline in compiled:
            outputs = tuple(pipeline.dump.outputs)
            if outputs not in self._called and pipeline.can_be_estimated():
                self._called.add(outputs)
                self._add_estimated(pipeline, GeneratorArguments(pipeline.name, None))

    def _add_estimated(
        self,
        pipeline: CppPipeline,
        arguments: GeneratorArguments,
        ports: Sequence[tuple[str, str]] = (),
        generator_params: dict[str, str] | None = None,
    ) -> None:
        try:
            call = pipeline.estimated_call(arguments, ports)
            call.generator_params = generator_params
            self._add(self._scheduled(call))
        except LanescopeError as error:  # the others are still profiled
            self._failure = self._failure or error

    def _plan(self, generators: list[m.GeneratorDump]) -> None:
        self._session.generators = {each.name: settings_of(each) for each in generators}
        if not generators:
            raise LanescopeError(
                f"{self._program.name} has no main() and registers no Generator",
                remedy="Name the source that has one too, or add HALIDE_REGISTER_GENERATOR.",
            )
        target = asked_target() or "-".join(
            [hl.get_jit_target_from_environment().to_string(), *self._session.features]
        )
        given, name = parse_arguments(self._program.for_generators), self._session.options.pipeline
        self.orders = orders_for(
            generators, given, name, target.replace("-jit", ""), self._builder.halide
        )

    def _order_next(self, connection: Connection) -> None:
        connection.send(self.orders[0].words if self.orders else [])
        if not (self.orders or self._is_resumed):
            given = parse_arguments(self._program.for_generators)
            check_arguments(self._generators or [], self._ports, list(given))
