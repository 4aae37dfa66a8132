"""The language's names and signatures as plain data, so that the window need not import it."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from .messages import Context, Request

MODULE = "halide"


class Word(NamedTuple):
    signatures: tuple[tuple[str, ...], ...]  # the parameters of each form; none if it is a value
    summary: str
    members: str  # the scope of what follows `word.`
    gives: str  # the scope of what follows `word(...).`


Vocabulary = dict[str, dict[str, Word]]  # by scope: the module, or a class or a part of it


class ReadVocabulary(Request[Vocabulary]):
    def perform(self, context: Context) -> Vocabulary:
        from .. import halide

        vocabulary: Vocabulary = {}
        _read_scope(MODULE, halide, vocabulary)
        return vocabulary


def _read_scope(scope: str, owner: object, vocabulary: Vocabulary) -> None:
    words = vocabulary[scope] = {}
    for name in getattr(owner, "__all__", None) or [n for n in dir(owner) if n[0] != "_"]:
        value = getattr(owner, name, None)
        is_class = inspect.isclass(value)
        if is_class or inspect.ismodule(value):
            if scope != MODULE:
                continue
            _read_scope(name, value, vocabulary)
            is_callable = inspect.isclass(value) and not issubclass(value, Enum)
            forms = _signatures(vars(value).get("__init__"), True) if is_callable else ()
            words[name] = Word(forms, _summary(value), name, name)
        elif inspect.isfunction(value) or inspect.ismethod(value):
            gives = re.sub(r"\W.*", "", str(value.__annotations__.get("return", "")))
            forms = _signatures(value, inspect.isclass(owner))
            words[name] = Word(forms, _summary(value), "", scope if gives == "Self" else gives)
        else:
            words[name] = Word((), "", "", "")


def _signatures(
    function: Callable[..., Any] | None, is_method: bool
) -> tuple[tuple[str, ...], ...]:
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return ()
    forms = []
    for form in typing.get_overloads(function) or [function]:
        parameters = inspect.signature(form).parameters.values()
        shown = (each for each in parameters if not (is_method and each.name == "self"))
        forms.append(tuple(_parameter(each) for each in shown if each.kind != each.VAR_KEYWORD))
    return tuple(dict.fromkeys(forms))


def _parameter(parameter: inspect.Parameter) -> str:
    name, default = parameter.name, parameter.default
    if parameter.kind == parameter.VAR_POSITIONAL:
        return f"*{name}"
    if default is parameter.empty:
        return name
    return f"{name}={default.name if isinstance(default, Enum) else repr(default)}"


def _summary(value: object) -> str:
    return " ".join((value.__doc__ or "").split("\n\n")[0].split())
