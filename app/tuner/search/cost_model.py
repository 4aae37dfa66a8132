"""Predicts a schedule's time from those measured so far, with a Gaussian process."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence

import numpy as np

from ..space import SchedulePlan

_BUCKETS = 512  # for the choices, which are hashed
_MOST_EXAMPLES = 250
_FEWEST_EXAMPLES = 6
_WORST = math.log(3)  # beyond this much slower than the best, how much no longer matters
_NOISE = 0.02


class CostModel:
    """Schedules are alike if they make the machine do like things, or come from like choices."""

    def __init__(self) -> None:
        self._examples: list[tuple[np.ndarray, float]] = []
        self._fitted = 0
        self._known = self._weights = self._inverse = np.zeros(0)
        self._mean = self._scale = self._centre = 0.0

    def add(self, plan: SchedulePlan, seconds: float) -> None:
        """Infinite for one that failed."""
        self._examples.append((_features(plan), math.log(seconds)))

    def predict(self, plans: Sequence[SchedulePlan]) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of each time over the best, and its standard deviation."""
        features = np.array([_features(plan) for plan in plans])
        if sum(math.isfinite(time) for _, time in self._examples) < _FEWEST_EXAMPLES:
            return features[:, 0] - features[:, 0].min(), np.ones(len(plans))
        if len(self._examples) > self._fitted * 1.03:
            self._fit()
        links = self._kernel(features, self._known)
        prior = np.diag(self._kernel(features, features))
        variance = np.maximum(prior - ((links @ self._inverse) * links).sum(axis=1), 0)
        return self._mean + self._scale * links @ self._weights, self._scale * np.sqrt(variance)

    def _fit(self) -> None:
        self._fitted = len(self._examples)
        older, recent = (
            self._examples[: -_MOST_EXAMPLES // 2],
            self._examples[-_MOST_EXAMPLES // 2 :],
        )
        kept = sorted(older, key=lambda each: each[1])[: _MOST_EXAMPLES // 2] + recent
        self._known = np.array([features for features, _ in kept])
        times = np.array([time for _, time in kept])
        self._centre = self._known[times.argmin(), 0]
        times = np.minimum(times - times.min(), _WORST)
        self._mean, self._scale = times.mean(), max(times.std(), 0.05)
        kernel = self._kernel(self._known, self._known) + _NOISE * np.eye(len(kept))
        self._inverse = np.linalg.inv(kernel)
        self._weights = self._inverse @ ((times - self._mean) / self._scale)

    def _kernel(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        work = _distances(a[:, :-_BUCKETS], b[:, :-_BUCKETS])
        choices = _distances(a[:, -_BUCKETS:], b[:, -_BUCKETS:])
        costs = [np.clip(each[:, 0] - self._centre, -1, 2) for each in (a, b)]
        near_work, near_choices = np.exp(-np.sqrt(work) * 1.5), np.exp(-choices / 16)
        return 0.4 * near_work + 0.4 * near_choices * (1 + near_work) + np.outer(*costs)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Squared, between each row of one and each row of the other."""
    return np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0)


def _features(plan: SchedulePlan) -> np.ndarray:
    hashed = np.zeros(_BUCKETS)
    for key, (options, value) in plan.choices.items():
        if isinstance(value, str):
            hashed[zlib.crc32(f"{key}={value}".encode()) % _BUCKETS] += 1
        else:
            largest = 2 * max(float(option) for option in (1, *options[:-1]))  # the last may be ALL
            size = math.log2(min(value, largest))
            hashed[zlib.crc32(key.encode()) % _BUCKETS] += 0.7 * size
    return np.concatenate([plan.tally.features(), hashed])
