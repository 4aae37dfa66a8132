"""The events' `args`, as one sparse column for each key."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import msgspec
import numpy as np

from .. import limits
from .interning import Codes, runs, stable_order

_LONGEST_TEXT = 1000
_ENCODER = msgspec.json.Encoder()


@dataclass
class ArgumentColumn:
    events: np.ndarray  # those that have it
    values: np.ndarray  # int64 or float64
    labels: list[str] | None = None  # where given, the values index these

    def numbers(self) -> np.ndarray:
        """As float64, with NaN for text that is no number."""
        if self.labels is None:
            return self.values.astype(float)
        return np.array([as_number(label) for label in self.labels])[self.values]

    def plain(self, position: int) -> object:
        value = self.values[position].item()
        return value if self.labels is None else self.labels[value]


def as_number(value: object) -> float:
    try:
        return float(value) if isinstance(value, str | int | float) else float("nan")
    except (ValueError, OverflowError):
        return float("nan")


class ArgumentCollector:
    def __init__(self) -> None:
        self.dropped = 0  # values past the limits
        self._keys = Codes()
        self._texts = Codes()
        self._pieces: dict[int, list[tuple[np.ndarray, np.ndarray, bool]]] = {}

    def add(self, first_event: int, all_args: Sequence[dict[str, object] | None]) -> None:
        given = list(filter(None, all_args))
        if not given:
            return
        having = np.flatnonzero(np.fromiter(all_args, bool, len(all_args))).astype(np.int32)
        events = np.repeat(having + first_event, np.fromiter(map(len, given), np.intp))
        if len(self._keys) < limits.ARGUMENT_KEYS:
            keys = self._keys.of(chain.from_iterable(given))
        else:
            keys = _known_codes(self._keys, chain.from_iterable(given))
        values = np.fromiter(chain.from_iterable(map(dict.values, given)), object)
        order = stable_order(keys)
        for key, stretch in runs(keys[order]):
            chosen = order[stretch]
            if 0 <= key < limits.ARGUMENT_KEYS:
                self._add_values(key, events[chosen], values[chosen])
            else:
                self.dropped += len(chosen)

    def extend(self, first_event: int, later: ArgumentCollector) -> None:
        keys = self._keys.of(later._keys).tolist()
        texts = self._text_codes(list(later._texts))
        self.dropped += later.dropped
        for key, pieces in later._pieces.items():
            for events, values, is_text in pieces:
                if keys[key] >= limits.ARGUMENT_KEYS:
                    self.dropped += len(events)
                elif is_text:
                    self._add_texts(keys[key], events + first_event, texts[values])
                else:
                    piece = events + first_event, values, False
                    self._pieces.setdefault(keys[key], []).append(piece)

    def finish(self) -> dict[str, ArgumentColumn]:
        names, texts = list(self._keys), list(self._texts)
        self._texts.clear()
        return {names[key]: _joined(self._pieces.pop(key), texts) for key in sorted(self._pieces)}

    def _add_values(self, key: int, events: np.ndarray, values: np.ndarray) -> None:
        items = values.tolist()
        types = set(map(type, items))
        if type(None) in types:
            given = np.array([item is not None for item in items])
            if given.any():
                self._add_values(key, events[given], values[given])
            return
        pieces = self._pieces.setdefault(key, [])
        if types <= {int, float}:
            try:
                pieces.append((events, values.astype(np.int64 if types == {int} else float), False))
                return
            except OverflowError:
                pass  # as text, a huge number keeps all its digits
        if str not in types:
            items = _ENCODER.encode_lines(items).decode().split("\n")[:-1]
        elif types != {str}:
            items = [
                item if type(item) is str else _ENCODER.encode(item).decode() for item in items
            ]
        if max(map(len, items)) > _LONGEST_TEXT:
            items = [_shortened(item) for item in items]
        self._add_texts(key, events, self._text_codes(items))

    def _text_codes(self, texts: list[str]) -> np.ndarray:
        """-1 for a new text, once there are too many."""
        is_full = len(self._texts) >= limits.ARGUMENT_TEXTS
        return _known_codes(self._texts, texts) if is_full else self._texts.of(texts)

    def _add_texts(self, key: int, events: np.ndarray, codes: np.ndarray) -> None:
        kept = codes >= 0
        self.dropped += len(codes) - int(np.count_nonzero(kept))
        self._pieces.setdefault(key, []).append((events[kept], codes[kept], True))


def _known_codes(codes: Codes, keys: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(codes.get, keys, repeat(-1)), np.int32)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."


def _joined(pieces: list[tuple[np.ndarray, np.ndarray, bool]], texts: list[str]) -> ArgumentColumn:
    events = np.concatenate([events for events, _, _ in pieces])
    if not any(is_text for _, _, is_text in pieces):
        return ArgumentColumn(events, np.concatenate([values for _, values, _ in pieces]))
    labels = Codes()
    columns = []
    for _, values, is_text in pieces:
        distinct, which = np.unique(values, return_inverse=True)
        as_text = texts.__getitem__ if is_text else str
        columns.append(labels.of(map(as_text, distinct.tolist()))[which])
    return ArgumentColumn(events, np.concatenate(columns), list(labels))
