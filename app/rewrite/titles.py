"""Says what a plan of the tuner's does to some Funcs. Each clause is read from its directives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..profiler.formats.units import in_words
from ..schedule.directive import Directive, FuncArg
from ..tuner.outline import Outline
from ..tuner.space import SchedulePlan

_MOST_NAMED = 3
_STEP = "step of the reduction"
_ROLES = {"block": "vector", "step": _STEP, "steps": _STEP}  # in place of the tuner's words
_VERBS = {"vectorize": "vectorize", "parallel": "parallelize"}
# The clauses, in the order of what they tend to gain.
_AT_ROOT = "compute {funcs} at the root"
_SLIDES = "slide {funcs} along {hosts}"
_INSIDE = "compute {funcs} per {role} of {hosts}"
_INLINED = "inline {funcs}"
_OUTWARDS = "move the reduction of {funcs} outwards"
_FACTORED = "rfactor {funcs}"
_ORDER = _AT_ROOT, _SLIDES, _INSIDE, _OUTWARDS, _FACTORED, _INLINED


def title_of(outline: Outline, free: frozenset[str], plan: SchedulePlan) -> str:
    """Every Func that moves, then what becomes of the loops."""
    moves: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # each Func's host, by clause
    verbs: dict[str, list[str]] = defaultdict(list)
    for name, own in _directives(outline, free, plan).items():
        key, had = outline.funcs[name].key, {d.name for d in outline.written[name].directives}
        for clause, role, host in _moves(outline, name, own, plan):
            moves[clause, role][key] = host
        for mark in (_VERBS.keys() & {each.name for each in own}) - had:
            verbs[_VERBS[mark]].append(key)
    clauses = [
        clause.format(funcs=_listed(hosts), role=role, hosts=_hosts(hosts.values()))
        for (clause, role), hosts in sorted(moves.items(), key=lambda e: _ORDER.index(e[0][0]))
    ]
    marks = in_words(verb for verb in _VERBS.values() if verb in verbs)
    if not clauses:
        keys = [key for own in verbs.values() for key in own]
        keys = keys or sorted(outline.funcs[name].key for name in free)
        return f"{marks or 'split and reorder the loops of'} {_listed(keys)}"
    return "; ".join([*clauses, *filter(None, [marks])])


def told_apart(outline: Outline, plans: Sequence[tuple[frozenset[str], SchedulePlan]]) -> list[str]:
    """Those that would read alike also give the sizes in which they differ."""
    titles = [title_of(outline, *each) for each in plans]
    sizes = [_sizes(_directives(outline, *each).values()) for each in plans]
    told = []
    for title, own in zip(titles, sizes, strict=True):
        alike = [each for other, each in zip(titles, sizes, strict=True) if other == title]
        differing = [size for n, size in enumerate(own) if any(e[n] != size for e in alike)]
        told.append(title[0].upper() + title[1:] + f" ({', '.join(differing)})" * bool(differing))
    return told


def _directives(
    outline: Outline, free: frozenset[str], plan: SchedulePlan
) -> dict[str, list[Directive]]:
    """By Func, consumers first."""
    keys = {name: func.key for name, func in outline.funcs.items() if name in free}
    return {name: [d for d in plan.directives if d.func == key] for name, key in keys.items()}


def _moves(
    outline: Outline, name: str, directives: Sequence[Directive], plan: SchedulePlan
) -> Iterator[tuple[str, str, str]]:
    """Clauses, each with the role of a loop and the key of its Func where it has a use for them."""
    own, place = {each.name: each for each in directives}, outline.written[name].place
    if (at := own.get("compute_at")) and isinstance(host := at.args[0], FuncArg):
        choice = plan.choices.get(f"{name}/place")
        role = str(choice.value).removeprefix("near ") if choice else "row"
        key = host.key if host.key in outline.signatures else ""
        slides = own.keys() & {"store_at", "store_root"}
        yield (_SLIDES, "", key) if slides else (_INSIDE, _ROLES.get(role, role), key)
    elif "compute_root" in own:
        yield from [(_AT_ROOT, "", "")] * (place != "root")
    elif place != "inline" and not outline.funcs[name].is_output:
        yield _INLINED, "", ""
    if "rfactor" in own:
        yield _FACTORED, "", ""
    choices = (choice for key, choice in plan.choices.items() if _is_reduction_of(name, key))
    if any(choice.value != "inside" for choice in choices):
        yield _OUTWARDS, "", ""


def _is_reduction_of(name: str, key: str) -> bool:
    return key.startswith(f"{name}/") and key.endswith(" reduction")


def _sizes(funcs: Iterable[Sequence[Directive]]) -> tuple[str, str, str]:
    """The largest that any of the Funcs has."""
    lanes = copies = task = 1
    for directives in funcs:
        inner: dict[object, int] = {}
        outer: dict[object, int] = {}
        unrolled: dict[object, int] = defaultdict(lambda: 1)
        for each in directives:
            where, factor = (each.stage, each.branch), next(_factors(each), 0)
            loop = where, *each.args[:1]
            if each.name == "split":
                outer[where, each.args[1]] = inner[where, each.args[2]] = factor
            elif each.name == "vectorize":
                lanes = max(lanes, factor or inner.get(loop, 1))
            elif each.name == "unroll":
                unrolled[where] *= factor or inner.get(loop, 1)
            elif each.name == "parallel":
                task = max(task, factor or outer.get(loop, 1))
        copies = max(copies, *unrolled.values(), 1)
    unrolling = f"unrolled {copies} times" if copies > 1 else "not unrolled"
    return f"vectors of {lanes}", unrolling, f"tasks of {task}"


def _factors(directive: Directive) -> Iterator[int]:
    return (each for each in directive.args if isinstance(each, int))


def _hosts(keys: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(keys))
    if len(distinct) > 1:
        return "their consumers"
    return _listed(distinct) if distinct[0] else "its consumer"


def _listed(keys: Iterable[str]) -> str:
    """A profile shows a Func by its key."""
    return in_words((f"`{key}`" for key in dict.fromkeys(keys)), _MOST_NAMED)
