"""Hands each `realize`, and each call of a Callable, that Halide runs to a profile."""

from __future__ import annotations

import contextlib
import re
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import NamedTuple

from .... import halide as ours
from ....base import phases
from ....base.errors import LanescopeError
from ....base.phases import Cause, Phase
from ....engine import interception
from ....engine.runtime.arrays import HostArray
from ....halide.api.ahead_of_time import spelled, target_to_profile
from ....halide.buffers import host_memory
from ....halide.generators.arguments import GeneratorArguments
from ....libhalide.recipes import HalideObject
from ....profiler.mailbox import ChildSession
from ....profiler.session import Session
from .arrays import element_type, host_array, shape_of
from .mirror import Lost, Mirror
from .patching import Attached, Hook, Patches
from .schedules import Replacer
from .versions import Version, as_buffer, compile_twin

_LOWERING = re.compile(r"infer_input_bounds|print_loop_nest|compile_to.*")
_WRITES_CODE = re.compile(r"compile_to(?!.*stmt).*")
_BUFFER_PHASES = {
    "copy_from": phases.COPYING,
    "copy_to_host": phases.FETCHING,
    "copy_to_device": Phase("copy", "Copying to the device"),
    "device_sync": Phase("wait", "Waiting for the device"),
}


class CallableBuild:
    """Marks the compile of a Generator's Callable, whose Version is made only afterwards."""


class _Callable(NamedTuple):
    version: Version
    inputs: list[str]  # the names of its arguments, before the outputs
    built: object  # what its compile was marked with


class Watcher:
    def __init__(self, hl: ModuleType, mirror: Mirror, replacer: Replacer | None) -> None:
        self._hl, self._mirror, self._replacer = hl, mirror, replacer
        self._versions: Attached[Version] = Attached()  # by Func or Pipeline
        self._callables: Attached[_Callable] = Attached()
        self.compiled: list[Version] = []  # to files, each as it would run here
        self._with_code: weakref.WeakSet[Version] = weakref.WeakSet()
        self._targets: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()
        self._lock = threading.RLock()

    def install(self, patches: Patches) -> None:
        hl = self._hl
        for kind in (hl.Func, hl.Pipeline):
            special = {"compile_to_callable": self._on_compile_to_callable}
            for name in filter(_LOWERING.fullmatch, list(vars(kind))):
                usual = self._on_writing if _WRITES_CODE.fullmatch(name) else self._on_lowering
                patches.around(kind, name, special.get(name, usual), None)
            patches.around(kind, "realize", self._on_realize, None)
            patches.around(kind, "compile_jit", self._on_compile_jit, None)
        patches.around(hl.Callable, "__call__", self._on_call, None)
        for name, phase in _BUFFER_PHASES.items():
            patches.around(hl.Buffer, name, lambda do, *args, **named: do(*args, **named), phase)

    def note_callable(
        self,
        made: HalideObject,
        subject: HalideObject,
        target: HalideObject,
        inputs: list[str],
        built: CallableBuild,
    ) -> None:
        self._callables.set(made, _Callable(self._new_version(subject, target), inputs, built))

    def uncalled_version(self, subject: HalideObject, target: HalideObject) -> Version:
        """For a pipeline that the script itself never calls."""
        self._prepare(subject)
        return self._new_version(subject, target, is_jit=False)

    def add(self, version: Version, arguments: GeneratorArguments) -> None:
        if isinstance(session := interception.active, Session):
            session.add(version.call_with(arguments))

    def _prepare(self, subject: HalideObject) -> None:
        if self._replacer and subject.defined():
            self._replacer.prepare(subject)

    def _new_version(
        self, subject: HalideObject, target: HalideObject, is_jit: bool = True
    ) -> Version:
        twin = compile_twin(self._mirror, subject, target.to_string())
        pipeline = subject if isinstance(subject, self._hl.Pipeline) else self._hl.Pipeline(subject)
        return Version(self._hl, self._mirror, pipeline, target, twin, is_jit)

    def _version(self, subject: HalideObject, target: HalideObject | None) -> Version:
        """With no target: the one that Halide last compiled it for, or else the environment's."""
        hl, mirror = self._hl, self._mirror
        with self._lock:
            self._prepare(subject)
            known = self._versions.get(subject)
            if target is None or target.arch == hl.TargetArch.ArchUnknown:
                if known and not mirror.is_edited(subject, known.edits):
                    target = known.target
                else:
                    target = hl.get_jit_target_from_environment()
            if not (known and known.target == target and known.is_current(mirror, subject)):
                self._versions.set(subject, known := self._new_version(subject, target))
            return known

    def _compiling(self, version: Version) -> contextlib.AbstractContextManager[None]:
        """Marks Halide's compile of a version, which only its first use makes."""
        if version in self._with_code:
            return contextlib.nullcontext()
        self._with_code.add(version)
        causes, target = [], version.target.to_string()
        if not isinstance(version.twin, Lost):
            output = version.twin.snapshot.outputs[0]
            if former := self._targets.get(output):
                causes.append(Cause("cache" if former == target else "target"))
            self._targets[output] = target
        return phases.compiling(version, version.name, causes)

    def _on_lowering(
        self, original: Hook, subject: HalideObject, /, *args: object, **named: object
    ) -> object:
        self._prepare(subject)
        with phases.during(Phase("compile", "ahead of time")):
            return original(subject, *args, **named)

    def _on_writing(
        self, original: Hook, subject: HalideObject, /, *args: object, **named: object
    ) -> object:
        hl, result = self._hl, self._on_lowering(original, subject, *args, **named)
        given = [v if isinstance(v, list | tuple) else [v] for v in (*args, *named.values())]
        targets = [each for group in given for each in group if isinstance(each, hl.Target)]
        words = [each.to_string() for each in targets or [hl.get_target_from_environment()]]
        target = hl.Target(spelled(target_to_profile([*map(ours.Target, words)])))
        self.compiled.append(self._new_version(subject, target, is_jit=False))
        return result

    def _on_compile_jit(
        self, original: Hook, subject: HalideObject, target: HalideObject = None
    ) -> None:
        if not subject.defined():
            original(subject, *[target] * (target is not None))
            return
        version = self._version(subject, target or self._hl.get_jit_target_from_environment())
        with self._compiling(version):
            original(subject, version.target)

    def _on_compile_to_callable(
        self,
        original: Hook,
        subject: HalideObject,
        arguments: Sequence[HalideObject],
        target: HalideObject = None,
    ) -> object:
        hl = self._hl
        target = target or hl.get_jit_target_from_environment()
        self._prepare(subject)
        if not subject.defined():
            return original(subject, arguments, target)
        version = self._new_version(subject, target)
        with self._compiling(version):
            made = original(subject, arguments, target)
        names = [each.name if isinstance(each, hl.Argument) else each.name() for each in arguments]
        self._callables.set(made, _Callable(version, names, version))
        return made

    def _on_realize(
        self, original: Hook, subject: HalideObject, /, *args: HalideObject, **named: HalideObject
    ) -> object:
        def run() -> object:
            return original(subject, *args, **named)

        if not subject.defined():
            return run()
        version = self._version(subject, args[1] if len(args) > 1 else named.get("target"))
        with self._compiling(version):
            subject.compile_jit(version.target)  # so that the first run's time is that of a run
        given = args[0] if args else named.get("dst", named.get("sizes", []))
        given = list(given) if isinstance(given, list | tuple) else [given]
        if all(hasattr(each, "__int__") and not getattr(each, "ndim", 0) for each in given):
            return self._observe(
                version, lambda: self._planned(original, subject, version, given), {}, run
            )
        return self._observe(version, lambda: self._arrays(given), {}, run, given)

    def _on_call(
        self, original: Hook, function: HalideObject, /, *args: HalideObject, **named: HalideObject
    ) -> object:
        def run() -> object:
            return original(function, *args, **named)

        known = self._callables.get(function)
        if known is None:
            with phases.during(Phase("call", "a Callable")):
                return run()
        names = [*known.inputs, *(each.name() for each in known.version.outputs)]
        given = dict(zip(names, args, strict=False))
        given |= {n: named[key] for n in names if (key := re.sub(r"\$\d+", "", n)) in named}
        outputs = [given[name] for name in names[len(known.inputs) :] if name in given]
        return self._observe(
            known.version, lambda: self._arrays(outputs), given, run, outputs, known.built
        )

    def _arrays(self, outputs: Sequence[HalideObject]) -> list[HostArray]:
        return [host_array(as_buffer(self._hl, each)) for each in outputs]

    def _planned(
        self, realize: Hook, subject: HalideObject, version: Version, sizes: list[int]
    ) -> list[HostArray]:
        """Stand-ins for the outputs that Halide is about to allocate, which a split can enlarge."""
        hl = self._hl
        queries = [hl.Buffer.make_bounds_query(each.type(), sizes, "q") for each in version.outputs]
        if not version.target.has_feature(hl.TargetFeature.NoBoundsQuery):
            realize(subject, queries, version.target)
        return [host_memory.allocate(element_type(each), shape_of(each)) for each in queries]

    def _observe(
        self,
        version: Version,
        outputs: Callable[[], list[HostArray]],
        given: Mapping[str, HalideObject],
        run: Callable[[], object],
        buffers: Sequence[HalideObject] = (),
        built: object = None,
    ) -> object:
        call, session = None, interception.active
        if not isinstance(session, Session | ChildSession):
            return run()
        # A call with wrong arguments is for Halide to refuse, in its own words.
        with contextlib.suppress(self._hl.HalideError, LanescopeError, TypeError, ValueError):
            call = version.call(outputs(), given)
        if call is None:
            return run()
        results = []

        def run_to_its_end() -> None:
            results.append(run())
            for buffer in buffers if version.target.has_gpu_feature() else ():
                if isinstance(buffer, self._hl.Buffer):
                    buffer.device_sync()

        session.observe(call, run_to_its_end, built or version)
        return results[0]
