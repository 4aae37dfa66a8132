"""Says what a plan of the tuner's does to some Funcs. Each clause is read from its directives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..schedule.directive import Directive, FuncArg
from ..tuner.outline import Outline
from ..tuner.space import SchedulePlan

_MOST_CLAUSES, _MOST_NAMED = 3, 2
_LOOPS = {"vectorize": "vectorize", "parallel": "parallelize", "unroll": "unroll"}
_ROLES = {"task": "task", "step": "step of the reduction", "steps": "step of the reduction"}


def title_of(outline: Outline, free: frozenset[str], plan: SchedulePlan) -> str:
    clauses = list(_clauses(outline, free, plan))[:_MOST_CLAUSES]
    return "; ".join(clauses) or f"reshape the loops of {_listed(sorted(_keys(outline, free)))}"


def told_apart(outline: Outline, plans: Sequence[tuple[frozenset[str], SchedulePlan]]) -> list[str]:
    """Where two would read alike, the later also names a choice in which it differs."""
    firsts: dict[str, SchedulePlan] = {}
    titles: list[str] = []
    for free, plan in plans:
        title = title_of(outline, free, plan)
        first = firsts.setdefault(title, plan).choices
        variants = (
            f"{title} ({key.partition('/')[2].lstrip('0123456789 ').removeprefix('root ')}:"
            f" {choice.value})"
            for key, choice in plan.choices.items()
            if key not in first or first[key].value != choice.value
        )
        titles.append(next((each for each in variants if each not in titles), title))
    return [title[0].upper() + title[1:] for title in titles]


def _clauses(outline: Outline, free: frozenset[str], plan: SchedulePlan) -> Iterator[str]:
    names = {key: name for name, key in outline.keys.items() if name in free}
    new: dict[str, dict[str, Directive]] = defaultdict(dict)
    for each in (each for each in plan.directives if each.func in names):
        new[names[each.func]][each.name] = each
    labels = {key: f"`{key}`" for key in outline.signatures}
    placed: dict[str, list[str]] = defaultdict(list)  # by the clause, with a blank for its Funcs
    loops: dict[str, list[str]] = defaultdict(list)
    for name in (name for name in outline.funcs if name in free):
        own, written = new[name], outline.written[name]
        if (at := own.get("compute_at")) and isinstance(host := at.args[0], FuncArg):
            role = str(plan.choices[key].value) if (key := f"{name}/place") in plan.choices else ""
            role = role.removeprefix("near ") or "row"
            where = labels.get(host.key, "its consumer")
            if own.keys() & {"store_at", "store_root"}:
                placed[f"slide a window of {{}} along {where}"].append(name)
            else:
                placed[f"compute {{}} in each {_ROLES.get(role, role)} of {where}"].append(name)
        elif "compute_root" in own and written.place != "root":
            placed["compute {} at the root"].append(name)
        elif not own.keys() & {"compute_root", "compute_at"} and written.place != "inline":
            placed["inline {}"] += [name] * (not outline.funcs[name].is_output)
        if "rfactor" in own:
            placed["split the reduction of {} with rfactor"].append(name)
        if any(
            key.startswith(f"{name}/") and key.endswith(" reduction") and choice.value != "inside"
            for key, choice in plan.choices.items()
        ):
            placed["move the reduction of {} outwards"].append(name)
        had = {each.name for each in written.directives}
        verbs = [verb for mark, verb in _LOOPS.items() if mark in own and mark not in had]
        if "compute_at" not in own and (verbs or own.keys() & {"split", "reorder"}):
            loops[f"{_joined(verbs) or 'resize the loops of'} {{}}"].append(name)
    clauses = [clause.format(_listed(_keys(outline, own))) for clause, own in placed.items() if own]
    changed = [clause.format(_listed(_keys(outline, own))) for clause, own in loops.items()]
    yield from (*clauses[: _MOST_CLAUSES - bool(changed)], *changed)


def _keys(outline: Outline, names: Iterable[str]) -> list[str]:
    """A profile shows a Func by its key."""
    return [outline.funcs[name].key for name in names]


def _listed(names: Sequence[str]) -> str:
    shown = [f"`{name}`" for name in names]
    if len(shown) > _MOST_NAMED:
        shown[1:] = [f"{len(shown) - 1} more"]
    return _joined(shown)


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
