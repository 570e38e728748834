"""Counters that begin and end together: a row of them for each set of labels."""

import threading
import time
from collections.abc import Iterator, Sequence
from itertools import compress, count

import numpy as np
from numpy.typing import ArrayLike

from tailwatch.digest.arrays import Floats

_BEGAN, _GREW = range(2)


class CounterTable:
    """One thread may write while others read. Counts are exact below 2**53."""

    def __init__(self, width: int) -> None:
        self._lock = threading.Lock()
        self._rows: dict[str, int] = {}
        self._values = np.zeros((0, width))
        self._times_s = np.zeros((0, 2))  # when each row began and last grew, on the monotonic clock

    def __contains__(self, labels: str) -> bool:
        return labels in self._rows

    def add(self, labels: Sequence[str], increments: ArrayLike) -> None:
        """A row of increments for each entry of `labels`, which may repeat."""
        with self._lock:
            now_s = time.monotonic()
            rows = [self._rows.setdefault(text, len(self._rows)) for text in labels]
            if new := len(self._rows) - len(self._values):
                self._values = np.pad(self._values, [(0, new), (0, 0)])
                self._times_s = np.pad(self._times_s, [(0, new), (0, 0)], constant_values=now_s)
            np.add.at(self._values, rows, increments)
            self._times_s[rows, _GREW] = now_s

    def forget_idle(self, since_s: float) -> None:
        with self._lock:
            kept = self._times_s[:, _GREW] >= since_s
            self._rows = dict(zip(compress(self._rows, kept.tolist()), count()))
            self._values, self._times_s = self._values[kept], self._times_s[kept]

    def read(self, known_until_s: float) -> Iterator[tuple[str, Floats]]:
        """A row that began after that time reads as 0."""
        with self._lock:
            is_known = self._times_s[:, [_BEGAN]] <= known_until_s
            return zip(list(self._rows), self._values * is_known, strict=True)
