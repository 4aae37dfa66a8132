"""A comparison in words, for the terminal and the window."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..differences import subtract
from ..recording import Recording
from ..recording.compare import Comparison, Difference, Estimate
from .text_tables import Page
from .units import format_count, format_seconds

SAME_WORK = "Both ran the same machine code."
_VERDICTS = {"slower": "slower", "faster": "faster", "same": "within the noise", "unknown": ""}
_STYLES = {"slower": "bold red", "faster": "bold green"}


def describe_change(change: Difference) -> str:
    """Such as `+12.0% (+9.1% to +15.2%)`."""
    relative = change.relative
    if relative is None:
        return ""
    if relative.low == relative.high:
        return f"{relative.value:+.1%}"
    bound = f"to {relative.high:+.1%}" if math.isfinite(relative.high) else "or more"
    return f"{relative.value:+.1%} ({relative.low:+.1%} {bound})"


def describe_verdict(change: Difference) -> str:
    if (change.old is None) != (change.new is None):
        return "new" if change.old is None else "gone"
    if change.old and change.old == change.new and change.old.low == change.old.high:
        return "unchanged"
    if change.verdict == "unsure":
        return "maybe slower" if change.slower_by_more_than(0) else "maybe faster"
    return _VERDICTS[change.verdict]


def print_comparison(comparison: Comparison, page: Page) -> None:
    total, old, new = comparison.total, comparison.old, comparison.new
    name = new.name if old.name == new.name else f"{old.name} -> {new.name}"
    page.line(f"{name} on {new.target}", "bold")
    if total.relative is None:
        page.line("  The two have no figure in common.")
    else:
        show = _cycles if comparison.unit == "cycles" else format_seconds
        page.line(
            f"  {_value(total.old, show)} -> {_value(total.new, show)}, "
            f"{describe_change(total)}: {describe_verdict(total)}",
            _STYLES.get(total.verdict, ""),
        )
    if comparison.is_same_work:
        page.line(f"  {SAME_WORK}")
    for setting in comparison.settings:
        page.line(f"  {setting}.")
    if comparison.outputs_match:
        page.line("  The outputs match.")
    elif comparison.outputs_match is not None:
        page.line("  The outputs differ.", "yellow")
        for line in _image_differences(old, new):
            page.line(f"    {line}")
    _changes(page, "Func", comparison.funcs)
    _changes(page, "Kernel, one launch", comparison.kernels)
    before, after = ({finding.rule for finding in side.findings} for side in (old, new))
    for label, rules in (("New findings", after - before), ("Findings gone", before - after)):
        if rules:
            page.line(f"{label}: {', '.join(sorted(rules))}")
    for caveat in comparison.caveats:
        page.line(f"Note: {caveat}", "yellow")


def _image_differences(old: Recording, new: Recording) -> Iterator[str]:
    if not (old.images and new.images):
        yield "To see by how much, record both with --images. Floats may differ in the last bit."
    for name, image in new.images.items():
        if name not in old.images:
            continue
        if image.shape != old.images[name].shape:
            yield f"{name}: the shapes differ"
            continue
        gaps = np.abs(subtract(np.atleast_1d(image), np.atleast_1d(old.images[name])))
        if count := np.count_nonzero(gaps):
            yield f"{name}: {count:,} of {gaps.size:,} values differ, by up to {gaps.max():.3g}"


def _changes(page: Page, what: str, changes: list[Difference]) -> None:
    rows = [
        [
            change.name,
            _value(change.old, format_seconds),
            _value(change.new, format_seconds),
            describe_change(change),
            describe_verdict(change),
        ]
        for change in changes
        if change.old or change.new
    ]
    if rows:
        page.line()
        page.table([what, "Old", "New", "Change", ""], rows, (0, 4))


def _value(estimate: Estimate | None, show: Callable[[float], str]) -> str:
    return "" if estimate is None else show(estimate.value)


def _cycles(count: float) -> str:
    return f"{format_count(count)} cycles"
