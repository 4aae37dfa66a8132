"""A bar of text for each Func, which splits its time into the floor and the causes of the rest."""

from __future__ import annotations

from ..recording import Recording
from .accounts import LEAST_SHOWN, TITLES, describe_explained, pieces
from .text_tables import Page
from .units import format_seconds

_MOST_BARS, _WIDTH, _LONGEST_NAME = 12, 40, 24
# Each has a letter of its own, since a log has no colours.
_MARKS = {
    "floor": ("=", "bright_black"),
    "extra_points": ("p", "cyan"),
    "idle_threads": ("t", "yellow"),
    "vector_width": ("v", "green"),
    "instructions": ("i", "magenta"),
    "memory": ("m", "red"),
    "dependences": ("d", "blue"),
    "rest": ("?", ""),
}


def print_account(page: Page, recording: Recording) -> None:
    account = recording.account
    if account is None or account.seconds <= 0:
        return
    funcs = [func for func in account.funcs if func.seconds > LEAST_SHOWN * account.seconds]
    page.line()
    basis = f"instructions {account.instructions}, waits {account.waits}"
    page.line(f"Where the time goes, with what is inlined in each Func ({basis})", "bold cyan")
    longest = max((func.seconds for func in funcs), default=1.0)
    room = min(max((len(func.name) for func in funcs), default=0), _LONGEST_NAME)
    for func in funcs[:_MOST_BARS]:
        spans, seconds, drawn = [], 0.0, 0
        for key, part in pieces(func).items():
            seconds += part
            length = min(max(round(_WIDTH * seconds / longest), drawn), _WIDTH) - drawn
            spans.append((_MARKS[key][0] * length, _MARKS[key][1]))
            drawn += length
        head = f"{func.name[:room]:<{room}} {format_seconds(func.seconds):>9} "
        page.spans([(f"{head}{func.seconds / account.seconds:4.0%}  ", ""), *spans])
    if others := len(account.funcs) - len(funcs[:_MOST_BARS]):
        page.line(f"and {others:,} more, which --json includes", "dim")
    key_to_marks = []
    for key, title in TITLES.items():
        share = sum(pieces(func)[key] for func in account.funcs) / account.seconds
        if share >= LEAST_SHOWN:
            key_to_marks += [_MARKS[key], (f" {title} {share:.0%}", "dim"), ("   ", "")]
    page.spans(key_to_marks[:-1])
    page.line(describe_explained(recording))
