"""The text of a fix trial: every fix with its result, and the chosen one's figures and lines."""

from __future__ import annotations

from html import escape

from ...profiler.formats.explanations import format_ratio
from ...rewrite.results import LEAST_GAIN, Attempt, FixTrial, Measurement
from .. import theme
from .text import coloured, diff_html, facts_table, link, muted


def list_attempts(trial: FixTrial, chosen: Attempt) -> str:
    """Each links to its place in `trial.attempts`."""
    rows = []
    for number, each in enumerate(trial.attempts):
        title, result = each.title.replace("`", ""), coloured(_brief(each.here), _colour(each.here))
        if each is chosen:
            rows.append((link(str(number), "●"), result, f"<b>{escape(title)}</b>"))
        else:
            rows.append((link(str(number), "○"), result, link(str(number), title)))
    state = muted("not tried" if trial.is_complete else "waiting")
    rows += [("", state, muted(title.replace("`", ""))) for title in trial.waiting]
    cells = "".join(
        f'<tr><td>{mark}</td><td style="white-space:pre">{result}</td><td>{title}</td></tr>'
        for mark, result, title in rows
    )
    return f'<table cellspacing="0" cellpadding="2">{cells}</table><hr>'


def describe_attempt(trial: FixTrial, chosen: Attempt) -> str:
    rows = [(f"On {chosen.here.where}", _result(chosen.here))]
    if chosen is trial.best and trial.halide is not None:
        rows.append(("On Halide", _result(trial.halide)))
    diff = _directives_first(chosen.edit.diff(1)[2:]) if chosen.edit else []
    return facts_table(rows, gap=2) + diff_html(diff)


def _directives_first(diff: list[str]) -> list[str]:
    """The pane is low, and a helper function may have been added at the top of the file."""
    last = max((n for n, line in enumerate(diff) if line.startswith("@@")), default=0)
    is_one_file = not any(line.startswith("+++") for line in diff)
    return diff[last:] + diff[:last] if is_one_file else diff


def _brief(found: Measurement) -> str:
    if found.outputs == "different":
        return "wrong output"
    if found.ratio is None:
        return "not measured"
    if found.helps:
        return f"{format_ratio(found.gain)} faster"
    return f"{format_ratio(found.gain)}, {'not certain' if found.gain >= LEAST_GAIN else 'no gain'}"


def _result(found: Measurement) -> str:
    return f"<b>{coloured(found.verdict, _colour(found))}</b>&nbsp; {muted(found.figures)}"


def _colour(found: Measurement) -> str:
    look = theme.current()
    return (
        look.good if found.helps else look.error if found.outputs == "different" else look.warning
    )
