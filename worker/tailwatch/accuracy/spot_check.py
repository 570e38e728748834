"""The running worker's check on itself: a few series-windows are also kept exactly, and compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.accuracy.exact import QUANTILES, ExactQuantiles
from tailwatch.digest import Digests, Shape
from tailwatch.digest.arrays import Floats
from tailwatch.model.series import Series

MAX_WINDOWS = 4
# A sample that reaches either limit takes no more flushes, and is judged on those it has.
MAX_VALUES = 250_000
MAX_FLUSHES = 256


class SpotError(NamedTuple):
    quantile: float
    value_error: float  # as a share of the true value
    rank_distance: float  # as a share of the count


@dataclass
class _Sample:
    series: Series
    values: list[Floats] = field(default_factory=list)
    partials: list[Digests] = field(default_factory=list)

    @property
    def full(self) -> bool:
        return len(self.values) >= MAX_FLUSHES or sum(map(len, self.values)) >= MAX_VALUES


class SpotCheck:
    """Follows one series in each window, a different one each time."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._samples: dict[int, _Sample] = {}
        self._turn = 0

    def observe(
        self, start_ms: int, series: Sequence[Series], digests: Digests, values: Floats, rows: NDArray[Any]
    ) -> None:
        """Take what went into `Digests.from_values` for one window of one flush, and what came out."""
        if start_ms not in self._samples and len(self._samples) < MAX_WINDOWS and series:
            self._samples[start_ms] = _Sample(series[self._turn % len(series)])
            self._turn += 1
        sample = self._samples.get(start_ms)
        if sample and not sample.full and sample.series in series:
            row = series.index(sample.series)
            sample.values.append(values[rows == row])
            sample.partials.append(digests.take([row]))

    def finish(self, before_ms: int) -> list[SpotError]:
        """Judge and forget the samples whose windows start before this time."""
        errors = []
        for start_ms in [start_ms for start_ms in self._samples if start_ms < before_ms]:
            sample = self._samples.pop(start_ms)
            exact = ExactQuantiles(np.concatenate(sample.values))
            merged = Digests.merge(sample.partials, [[0]] * len(sample.partials), 1, self._shape)
            for q, estimate in zip(QUANTILES, merged.quantiles(QUANTILES)[0].tolist(), strict=True):
                errors.append(SpotError(q, exact.value_error(q, estimate), exact.rank_distance(q, estimate)))
        return errors
