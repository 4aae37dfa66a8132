"""What two runs were given, and whether that differs."""

from __future__ import annotations

import re

from . import Recording

CODE_DIGEST = "code digest"  # the fact that is equal for the same instructions, layouts and Params
_OF_THE_SAME_WORK = CODE_DIGEST, "cpu", "host", "threads", "lanescope", "halide target"


def changed_settings(old: Recording, new: Recording) -> list[str]:
    """Such as `Param gamma: 2.2, then 2.4`."""
    changes = []
    for title, fact in (("GeneratorParam", "generator params"), ("Param", "params")):
        before, after = (_values(side.facts.get(fact, "")) for side in (old, new))
        changes += [
            f"{title} {name}: {before[name]}, then {value}"
            for name, value in after.items()
            if before.get(name, value) != value
        ]
    # Files of earlier releases, and further profiles of a captured call, do not hold arguments.
    if all("arguments" in side.facts or side.number is not None for side in (old, new)):
        was, now = (side.facts.get("arguments", "none") for side in (old, new))
        changes += [f"Arguments: {was}, then {now}"] * (was != now)
    return changes


def is_same_work(old: Recording, new: Recording) -> bool:
    """Whether the same machine code gave the same outputs, so that only the machine differed."""
    is_known = CODE_DIGEST in old.facts and old.output_digest is not None
    is_alike = (old.target, old.output_digest) == (new.target, new.output_digest)
    facts = (old.facts.get(fact) == new.facts.get(fact) for fact in _OF_THE_SAME_WORK)
    return is_known and is_alike and all(facts)


def _values(fact: str) -> dict[str, str]:
    pairs = (each.partition(" = ") for each in re.split(r", (?=[^,=]+ = )", fact) if each)
    return {name: value for name, _, value in pairs}
