"""Error budgets: running counts over spans from five minutes to thirty days."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tailwatch.core.slo.objectives import Rule
from tailwatch.core.slo.recent import Counts
from tailwatch.core.slo.series_index import SeriesIndex
from tailwatch.digest.arrays import Bools, Floats, Ints
from tailwatch.model.alerts import Kind
from tailwatch.model.blobs import pack, unpack

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000  # in ms
PERIOD_MS = 30 * DAY


class Burn(NamedTuple):
    long_ms: int
    short_ms: int
    factor: float


BURNS: dict[Kind, tuple[Burn, ...]] = {
    "fast_burn": (Burn(HOUR, 5 * MINUTE, 14.4), Burn(6 * HOUR, 30 * MINUTE, 6)),
    "slow_burn": (Burn(DAY, 2 * HOUR, 3), Burn(3 * DAY, 6 * HOUR, 1)),
}
# Each bucket length, and the spans that are summed from it. A span takes in the whole of its oldest bucket.
_PERIOD_TIERS = {6 * HOUR: (PERIOD_MS,)}
_BURN_TIERS = {
    MINUTE: (5 * MINUTE, 30 * MINUTE, HOUR),
    10 * MINUTE: (2 * HOUR, 6 * HOUR),
    HOUR: (DAY, 3 * DAY),
}


class Budget:
    def __init__(
        self, rule: Rule, series_index: SeriesIndex, now_ms: int, blobs: Mapping[str, bytes]
    ) -> None:
        tiers = _PERIOD_TIERS | (_BURN_TIERS if rule.burn_rates else {})
        self._tiers = [_Tier(step_ms, spans, series_index, now_ms, blobs) for step_ms, spans in tiers.items()]
        self.allowed_share = round(1 - rule.quantile, 15)

    def add(self, end_ms: int, rows: Ints, counts: Ints) -> None:
        for tier in self._tiers:
            tier.add(end_ms, rows, counts)

    def roll(self, now_ms: int) -> None:
        for tier in self._tiers:
            tier.roll(now_ms)

    def keep(self, kept: Bools) -> None:
        """Follow `SeriesIndex.keep`."""
        for tier in self._tiers:
            tier.keep(kept)

    def counts(self, span_ms: int) -> Counts:
        return next(tier.counts(span_ms) for tier in self._tiers if span_ms in tier.spans_ms)

    def burn_rate(self, slow: Ints, total: Ints) -> Floats:
        """1 spends exactly the budget. Rounded, so that a rate equal to a factor is not above it."""
        rates: Floats = (slow / np.maximum(total, 1) / self.allowed_share).round(12)
        return rates

    def remaining(self) -> Floats:
        period = self.counts(PERIOD_MS)
        return (1 - self.burn_rate(period.slow, period.total)).round(12)

    def snapshot(self) -> dict[str, bytes]:
        return {name: blob for tier in self._tiers for name, blob in tier.snapshot().items()}


class _Tier:
    """Buckets of one length. A finished bucket is held only as its blob, until a span leaves it behind."""

    def __init__(
        self,
        step_ms: int,
        spans_ms: tuple[int, ...],
        series_index: SeriesIndex,
        now_ms: int,
        blobs: Mapping[str, bytes],
    ) -> None:
        self.spans_ms, self._step_ms, self._series_index = spans_ms, step_ms, series_index
        self._prefix = f"budget.{step_ms // 1000}."
        self._sealed = {
            int(name.removeprefix(self._prefix)): blob
            for name, blob in blobs.items()
            if name.startswith(self._prefix)
        }
        self._open: dict[int, Ints] = {}  # these override the sealed ones
        self._first = {span: (now_ms - span) // step_ms for span in spans_ms}
        self._sums = {span: np.zeros((3, len(series_index)), np.int64) for span in spans_ms}
        for bucket in self._sealed:
            counts = self._unseal(bucket)
            for span in self._spans_over(bucket):
                self._sums[span] += counts

    def add(self, end_ms: int, rows: Ints, counts: Ints) -> None:
        if missing := len(self._series_index) - self._sums[self.spans_ms[0]].shape[1]:
            for table in (self._sums, self._open):
                table.update({key: np.pad(held, ((0, 0), (0, missing))) for key, held in table.items()})
        bucket = (end_ms - 1) // self._step_ms
        if spans := self._spans_over(bucket):
            if bucket not in self._open:
                self._seal()
                self._open[bucket] = self._unseal(bucket)
            added = np.zeros_like(self._open[bucket])
            added[:, rows] = counts
            for held in (self._open[bucket], *(self._sums[span] for span in spans)):
                held += added

    def roll(self, now_ms: int) -> None:
        first = {span: (now_ms - span) // self._step_ms for span in self.spans_ms}
        if first == self._first:
            return
        self._seal()
        for span, sums in self._sums.items():
            for bucket in self._sealed:
                if self._first[span] <= bucket < first[span]:
                    sums -= self._unseal(bucket)
        self._first, oldest = first, min(first.values())
        self._sealed = {bucket: blob for bucket, blob in self._sealed.items() if bucket >= oldest}

    def keep(self, kept: Bools) -> None:
        for table in (self._sums, self._open):
            table.update({key: held[:, kept] for key, held in table.items()})

    def counts(self, span_ms: int) -> Counts:
        total, slow, doubtful = self._sums[span_ms]
        return Counts(total, slow, doubtful, np.full(len(total), self._first[span_ms] * self._step_ms))

    def snapshot(self) -> dict[str, bytes]:
        self._seal()
        return {f"{self._prefix}{bucket}": blob for bucket, blob in self._sealed.items()}

    def _spans_over(self, bucket: int) -> list[int]:
        return [span for span, first in self._first.items() if bucket >= first]

    def _seal(self) -> None:
        for bucket, counts in self._open.items():
            rows = np.flatnonzero(counts[0])
            self._sealed[bucket] = pack(None, self._series_index.id_steps(rows), *counts[:, rows])
        self._open.clear()

    def _unseal(self, bucket: int) -> Ints:
        counts = np.zeros((3, len(self._series_index)), np.int64)
        if blob := self._sealed.get(bucket):
            id_steps, *columns = unpack(blob)[1]
            rows, enrolled = self._series_index.stored_rows(id_steps)
            counts[:, rows] = np.array(columns)[:, enrolled]
        return counts
