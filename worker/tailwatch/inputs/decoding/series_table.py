"""A number for each series that the decoder has seen, and for each weight that it came with."""

from array import array

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Ints
from tailwatch.inputs.mapping import ABANDONED
from tailwatch.inputs.weights import WEIGHT, whole_weights
from tailwatch.model.columns import Records
from tailwatch.model.series import Series

MAX_SERIES = 1 << 17
MAX_CHARACTERS = 16 << 20
ABANDONED_BIT = 1 << 30  # added to the number of an abandoned request's series


class SeriesTable:
    """Only grows. The decoder starts a new one between batches when it is full."""

    def __init__(self, group_by: tuple[str, ...]) -> None:
        self.series: list[Series] = []
        self._group_by = group_by
        self._indexes: dict[Series | tuple[Series, float], int] = {}
        self._weights = array("d")
        self._is_sampled = False
        self._characters = 0

    @property
    def is_full(self) -> bool:
        return len(self.series) >= MAX_SERIES or self._characters >= MAX_CHARACTERS

    def index(self, service: str, labels: dict[str, str]) -> int:
        series, weight = Series.of(service, labels, self._group_by), float(labels.get(WEIGHT, 1))
        index = self._indexes.setdefault(series if weight == 1 else (series, weight), len(self.series))
        if index == len(self.series):
            self.series.append(series)
            self._weights.append(weight)
            self._is_sampled |= weight != 1
            self._characters += len(service) + sum(len(value) for _, value in series.labels)
        return index | ABANDONED_BIT if ABANDONED in labels else index

    def weights(self, indexes: NDArray[np.int32], records: Records, rows: Ints) -> Ints | None:
        """`Events.weight`, for the events that have these numbers and came from these rows."""
        if not (self._is_sampled and len(indexes)):
            return None
        return whole_weights(np.frombuffer(self._weights), indexes & ~ABANDONED_BIT, records, rows)
