"""Digests of the same events, built in several ways, each set against the exact answers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tailwatch.accuracy.exact import QUANTILES, ExactQuantiles
from tailwatch.digest import Digests, Shape
from tailwatch.digest.arrays import Floats, Ints, offsets_of, ranges
from tailwatch.model.columns import Events
from tailwatch.model.series import Series

FEEDS = ("sorted", "reversed", "shuffled", "worker")
FLUSH_MS = 250
# One batch would be sorted whole, and its order could not matter.
_BATCHES = 50


class AuditResult(NamedTuple):
    series: Series
    events: int
    quantile: float
    feed: str
    exact_ms: float
    estimate_ms: float
    low_ms: float
    high_ms: float
    value_error: float
    rank_distance: float
    digest_bytes: int


def audit(batches: Iterable[Events], shape: Shape, window_ms: int, rollup_ms: int) -> Iterator[AuditResult]:
    """By series, busiest first, then by quantile and feed. Holds every event in memory."""
    series, rows, times_ms, values = _gather(batches)
    counts = np.bincount(rows)
    ascending = np.lexsort((values, rows))
    shuffled = np.lexsort((np.random.default_rng(0).random(len(rows)), rows))
    built = [
        _streamed(values[ascending], counts, shape),
        _streamed(values[np.lexsort((-values, rows))], counts, shape),
        _streamed(values[shuffled], counts, shape),
        _merged_over_time(values, rows, times_ms, (FLUSH_MS, window_ms, rollup_ms), shape),
    ]
    estimates = [digests.quantiles(QUANTILES).tolist() for digests in built]
    bounds = [[np.transpose(digests.quantile_bounds(q)).tolist() for q in QUANTILES] for digests in built]
    sizes = [list(map(len, digests.row_bytes())) for digests in built]

    offsets = offsets_of(counts)
    for row in sorted(range(len(series)), key=lambda row: (-counts[row], series[row])):
        exact = ExactQuantiles(values[ascending[offsets[row] : offsets[row + 1]]])
        for column, q in enumerate(QUANTILES):
            for way, feed in enumerate(FEEDS):
                estimate, (low, high) = estimates[way][row][column], bounds[way][column][row]
                yield AuditResult(
                    series=series[row],
                    events=len(exact.values),
                    quantile=q,
                    feed=feed,
                    exact_ms=exact.quantile(q),
                    estimate_ms=estimate,
                    low_ms=low,
                    high_ms=high,
                    value_error=exact.value_error(q, estimate),
                    rank_distance=exact.rank_distance(q, estimate),
                    digest_bytes=sizes[way][row],
                )


def _gather(batches: Iterable[Events]) -> tuple[list[Series], Ints, Ints, Floats]:
    row_of: dict[Series, int] = {}
    rows, times_ms, values = [], [], []
    for events in batches:
        used, places = np.unique(events.series_index, return_inverse=True)
        used_rows = [row_of.setdefault(events.series[index], len(row_of)) for index in used.tolist()]
        rows.append(np.array(used_rows, np.int64)[places])
        times_ms.append(events.timestamp_ms)
        values.append(events.latency_ms)
    return list(row_of), np.concatenate(rows), np.concatenate(times_ms), np.concatenate(values)


def _streamed(values: Floats, counts: Ints, shape: Shape) -> Digests:
    """Add each row's values to its digest a batch at a time. They lie row after row."""
    starts, total = offsets_of(counts)[:-1], Digests.concatenate([])
    for batch in range(_BATCHES):
        # Rounding up gives every row something in the first batch.
        done, due = (-(-counts * number // _BATCHES) for number in (batch, batch + 1))
        fed = (due > done).nonzero()[0]
        rows = np.arange(len(fed)).repeat((due - done)[fed])
        part = Digests.from_values(
            values[ranges(starts + done, due - done)], rows, len(fed), shape, [()] * len(fed)
        )
        total = Digests.merge([total, part], [np.arange(len(total)), fed], len(counts), shape)
    return total


def _merged_over_time(
    values: Floats, rows: Ints, times_ms: Ints, periods_ms: Sequence[int], shape: Shape
) -> Digests:
    """A digest for each flush, merged into windows, those into roll-ups, and those as a query would."""
    targets, rows, times_ms = _group(rows, times_ms, periods_ms[0])
    digests = Digests.from_values(values, targets, len(rows), shape, [()] * len(rows))
    for period_ms in periods_ms[1:]:
        targets, rows, times_ms = _group(rows, times_ms, period_ms)
        digests = Digests.merge([digests], [targets], len(rows), shape)
    return Digests.merge([digests], [rows], int(rows.max()) + 1, shape)


def _group(rows: Ints, times_ms: Ints, period_ms: int) -> tuple[Ints, Ints, Ints]:
    """Number the pairs of a row and a period. Gives each item's pair, then each pair's row and start."""
    periods, places = np.unique(times_ms // period_ms, return_inverse=True)
    pairs, targets = np.unique(rows * len(periods) + places, return_inverse=True)
    return targets, pairs // len(periods), periods[pairs % len(periods)] * period_ms
