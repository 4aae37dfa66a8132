"""The result of a run of the tuner as JSON. Its keys are public: see docs/reference/files.md."""

from __future__ import annotations

import json

from .lab.finals import Verdict
from .results import Result
from .sizes import SizeGain

VERSION = 1


def json_text(result: Result) -> str:
    verdict = result.verdict
    has_won = verdict.winner is not None
    one_size = [{"size": label, **_times(verdict)} for label in result.searched]
    sizes = [{"size": each.label, **_times(each)} for each in result.at_sizes]
    report = {
        "format": "lanescope-tuning",
        "version": VERSION,
        "pipeline": result.pipeline,
        "target": result.target,
        "hardware": result.hardware,
        "basis": "simulated" if result.is_simulated else "measured",
        "is_faster": has_won,
        **_times(verdict),
        "sizes": one_size if len(one_size) == 1 else sizes,
        "under_halide": result.under_halide and _times(result.under_halide),
        "compile_seconds": next(iter(verdict.compile_seconds), None) if has_won else None,
        "is_noisy": bool(result.noise),
        "trials": len(result.trials),
        "timed_out": [
            {"trial": trial.number, "detail": trial.outcome.detail} for trial in result.timed_out
        ],
        "notes": result.notes(),
        "schedule": result.file_text(),
    }
    return json.dumps(report, indent=2) + "\n"


def _times(found: Verdict | SizeGain) -> dict[str, object]:
    gain = found.gain
    return {
        "seconds": found.seconds,
        "start_seconds": found.start_seconds,
        "start_was_stopped": found.is_start_bound,
        "gain": gain and {"median": gain.value, "low": gain.low, "high": gain.high},
    }
