"""The text that a new named schedule starts as: the script's directives, in a schedule's names."""

from __future__ import annotations

import contextlib
import enum
import io
import json
import numbers
import re
from typing import Any

from ... import halide as hl
from ...base.errors import LanescopeError
from ...engine.ir.expr import Op, postorder
from ...engine.ir.printer import format_loop_nest
from ...export.expressions import ExpressionWriter
from ...export.python import Python
from ...halide import internal
from ...halide.expressions.expr import to_node
from ...halide.expressions.variables import to_loop
from ...halide.funcs.function import Function
from ...halide.funcs.graph import schedule_keys
from ...schedule.names import Names
from ...schedule.registry import REPLACED
from ..inspection import Inspection
from .transcript import Said, Transcript

_HEAD = '''\
"""A schedule for {name}. It replaces the script's own scheduling."""

import halide as hl


def schedule(funcs):
'''
_WIDTH = 92
_MAKING = ("in_", "clone_in", "rfactor", "specialize")  # these return something new
_ENDING = ("specialize_fail", "unscheduled")  # and these, nothing


class _Foreign(Exception):
    """A directive names something that is no part of the pipeline."""


def draft_schedule(inspection: Inspection, transcript: Transcript) -> tuple[str, list[str]]:
    """The text, and where it is not an exact copy. It leaves the pipeline scheduled by the text."""
    pipeline = inspection.pipeline
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        loops = format_loop_nest(inspection.lower())
        internal.clear_schedule(pipeline)
        draft = _Draft(inspection, transcript)
        head = _HEAD.format(name=json.dumps(inspection.snapshot.definition.name)[1:-1])
        text = head + "".join(f"    {line}".rstrip() + "\n" for line in draft.lines())
        if not draft.caveats:
            try:
                _apply(text, pipeline, transcript.main)
                if _shape_of(format_loop_nest(inspection.lower())) != _shape_of(loops):
                    draft.caveats.append("its loops differ from the script's")
            except LanescopeError as error:
                draft.caveats.append(error.cause)
    return text, draft.caveats


def _apply(text: str, pipeline: hl.Pipeline, main: dict[str, Any]) -> None:
    """The script has ended, so what the text would import is handed to it."""
    namespace = {**main, "hl": hl}
    exec(re.sub(r"(?m)^ *(import halide|from __main__) .*", "", text), namespace)
    namespace["schedule"](internal.funcs_by_key(pipeline))


def _shape_of(loop_nest: object) -> str:
    """Without the numbers that tell generated names apart."""
    return re.sub(r"(?<=[a-z$#])\d+", "", str(loop_nest))


class _Draft:
    """Make it once the pipeline's schedule is cleared, which is how a schedule file finds it."""

    def __init__(self, inspection: Inspection, transcript: Transcript) -> None:
        self.caveats: list[str] = []
        self._inspection, self._transcript = inspection, transcript
        self._keys = schedule_keys(inspection.pipeline._functions)
        self._names = Names()
        for taken in ("funcs", "schedule"):
            self._names.fresh(taken)
        self._bindings: dict[str, str] = {}  # the statement that gives each name its value
        self._body: list[str] = []
        self._chain = ""  # the subject of the last line, while more can be added to that
        self._settled: set[tuple[Function, int, object]] = set()
        for function in self._keys:
            if not function.passes_image:
                self._func(function)

    def lines(self) -> list[str]:
        for said in self._transcript.calls:
            with contextlib.suppress(_Foreign):
                self._write(said)
        bindings = sorted(self._bindings.values(), key=lambda line: not line.startswith("from "))
        return [*bindings, *[""] * bool(self._body), *self._body]

    def _write(self, said: Said) -> None:
        if said.name not in REPLACED and said.function in self._keys:
            return  # it stays in force
        made = _identity(said.result) if said.name in _MAKING else None
        if said.name in _MAKING and (made is None or made in self._names or made in self._keys):
            return  # it failed, or was asked for a second time
        subject = self._stage(said.function, said.stage, said.branch)
        if said.name.startswith("specialize"):
            place = said.function, said.stage, said.branch
            if place in self._settled:
                return  # an earlier branch is always taken
            if said.name == "specialize" and not self._can_name(condition := said.args[0]):
                if not self._present_value(condition):
                    return
                self._settled.add(place)
                said.args = [hl.Expr(True)]
        named = (f"{key}={self._text(value)}" for key, value in said.named.items())
        call = f".{said.name}({', '.join([*map(self._text, said.args), *named])})"
        if self._chain == subject and len(self._body[-1] + call) <= _WIDTH:
            self._body[-1] += call
        else:
            self._body.append(subject + call)
        self._chain = "" if said.name in (*_MAKING, *_ENDING) else subject
        if made is not None:
            hint = made.label if isinstance(made, Function) else f"{said.function.label}_case"
            self._body[-1] = f"{self._names.give(made, hint)} = {self._body[-1]}"

    def _bind(self, thing: object, hint: str, value: str) -> str:
        if thing not in self._names:
            name = self._names.give(thing, hint)
            self._bindings[name] = f"{name} = {value}"
        return self._names[thing]

    def _func(self, function: Function) -> str:
        if function in self._keys:
            key = json.dumps(self._keys[function], ensure_ascii=False)
            return self._bind(function, function.label, f"funcs[{key}]")
        if function not in self._names:
            raise _Foreign
        return self._names[function]

    def _stage(self, function: Function, index: int, branch: object) -> str:
        if branch is None:
            return self._func(function) + (f".update({index - 1})" if index else "")
        if branch not in self._names:
            raise _Foreign
        return self._names[branch]

    def _text(self, value: Any) -> str:
        match value:
            case list():
                return f"[{', '.join(map(self._text, value))}]"
            case tuple():
                return f"({', '.join(map(self._text, value))}{',' * (len(value) == 1)})"
            case hl.Func():
                return self._func(value._function)
            case hl.Stage():
                return self._stage(value._function, value._stage()[0], None)
            case hl.Var() | hl.RVar() | hl.RDom() | hl.VarOrRVar():
                return self._loop(to_loop(value).name(), to_loop(value).is_rvar)
            case hl.LoopLevel():
                return self._level(value)
            case str():
                return json.dumps(value, ensure_ascii=False)
            case None | bool():
                return str(value)
            case enum.Enum():
                return f"hl.{type(value).__name__}.{value.name}"
            case numbers.Integral():
                return str(value)
            case hl.ImageParam() | hl.Buffer() | hl.EvictionKey():
                return self._from_script(value)
        return self._expression(value)

    def _loop(self, name: str, is_rvar: bool) -> str:
        """An unnamed Var is numbered anew as the script changes, so its Func is asked for it."""
        if name == hl.Var.outermost().name():
            return "hl.Var.outermost()"
        value = f"hl.{'RVar' if is_rvar else 'Var'}({json.dumps(name, ensure_ascii=False)})"
        hint = self._transcript.var_names.get(name, re.sub(r"^r\d+\$", "r", name))
        for function in reversed(self._keys):
            if not is_rvar and name in function.args and re.fullmatch(r"v\d+", name):
                value = f"{self._func(function)}.args()[{function.args.index(name)}]"
                break
            if is_rvar and (place := _place_of_rvar(function, name)):
                value = f"{self._func(function)}.rvars({place[0]})[{place[1]}]"
                break
        return self._bind((is_rvar, name), hint, value)

    def _level(self, level: hl.LoopLevel) -> str:
        place = level._place
        if place.function is None:
            return f"hl.LoopLevel.{'root' if place.kind == 'root' else 'inlined'}()"
        stages = (*place.function.stages, *place.function.written)
        is_rvar = (True, place.var) in self._names or any(
            rvar.name == place.var for stage in stages for rvar in stage.rvars
        )
        parts = [self._func(place.function), self._loop(place.var, is_rvar)]
        return f"hl.LoopLevel({', '.join(parts + [str(place.stage)] * (place.stage >= 0))})"

    def _expression(self, value: Any) -> str:
        if not self._can_name(value):
            return str(self._present_value(value))
        if (node := to_node(value)).op is Op.CONST and node.type.is_bool:
            return f"hl.cast(hl.Bool(), {int(node.value)})"
        before = len(self._body)
        text = ExpressionWriter(Python(), self._names, self._body, {}).one(node)
        self._chain = self._chain if len(self._body) == before else ""
        return str(text)

    def _can_name(self, value: Any) -> bool:
        """Whether a schedule file can reach the Params and buffers in an expression."""
        try:
            for part in postorder([to_node(value)]):
                if part.op in (Op.PARAM, Op.SHAPE):
                    self._argument(part.param if part.op is Op.PARAM else part.shape.image)
        except _Foreign:
            return False
        return True

    def _argument(self, slot: Any) -> str:
        for function in self._inspection.pipeline._functions:
            if slot in function.output_slots:
                index = function.output_slots.index(slot)
                buffer = f"{self._func(function)}.output_buffers()[{index}]"
                return self._bind(slot, f"{function.label}_buffer", buffer)
        for variable, value in self._transcript.main.items():
            if isinstance(value, hl.Param | hl.ImageParam) and value._slot is slot:
                if slot not in self._names:
                    name = self._names.give(slot, variable)
                    alias = "" if name == variable else f" as {name}"
                    self._bindings[name] = f"from __main__ import {variable}{alias}"
                    self._transcript.main[name] = value
                return self._names[slot]
        raise _Foreign

    def _from_script(self, value: object) -> str:
        try:
            return self._argument(getattr(value, "_slot", None))
        except _Foreign:
            kind = type(value).__name__
            self.caveats.append(f"a directive that names one of the script's {kind}s is left out")
            raise

    def _present_value(self, value: Any) -> object:
        found = self._inspection.value_of(to_node(value))
        if found is None:
            raise _Foreign
        text = hl.Expr(value)._text()
        self.caveats.append(f"a schedule file cannot name {text}, so it is taken to be {found}")
        self._body.append(f"# The script has {text} here, which is {found} in this run.")
        self._chain = ""
        return found


def _place_of_rvar(function: Function, name: str) -> tuple[int, int] | None:
    """The first update that has it, and its number there."""
    for update, stage in enumerate(function.stages[1:]):
        if name in (names := [rvar.name for rvar in stage.rvars]):
            return update, names.index(name)
    return None


def _identity(made: object) -> object:
    """What stays the same however often a directive returns it."""
    if isinstance(made, hl.Stage):
        return made._stage()[1]
    return made._function if isinstance(made, hl.Func) else None
