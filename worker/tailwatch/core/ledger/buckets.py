"""Counts in buckets of time that widen with age: minutes, then hours, then the steps of the period."""

import math
from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from tailwatch.core.ledger.counts import LEDGER, no_counts, sum_by_key
from tailwatch.core.ledger.series_index import SeriesIndex
from tailwatch.core.objectives.counting import TOTAL
from tailwatch.core.objectives.periods import DAY_MS, HOUR_MS, MINUTE_MS
from tailwatch.core.objectives.rules import Rule
from tailwatch.digest.arrays import Bools, Ints

# Enough for the burn rates that go by each, also of a series that is judged late.
_MINUTES_KEPT_MS, HOURS_KEPT_MS = 150 * MINUTE_MS, 3 * DAY_MS + 2 * HOUR_MS
_MOST_OPEN_COLUMNS = 100_000


class Buckets:
    """Each request is in one bucket, named by its start. One that is not being added to is only its blob."""

    def __init__(self, rule: Rule, index: SeriesIndex, now_ms: int, blobs: Mapping[str, bytes]) -> None:
        self._period, self._has_minutes, self._index = rule.period, "fast_burn" in rule.kinds, index
        self.now_ms = now_ms
        self.keeps_hours = False  # for ever, as a replay reports on all of them
        self._lines = 1  # of its tables. The kinds of count past these have all been 0, as most stay
        self._open: dict[int, Ints] = {}  # these override the sealed ones
        self._sealed = {int(name[7:]): blob for name, blob in blobs.items() if name.startswith("bucket.")}
        self._sums: dict[Hashable, tuple[int, Ints]] = {}  # of all buckets from a start on

    def add(self, rows: Ints, ends_ms: Ints, table: Ints) -> None:
        distinct_ms, places = np.unique(ends_ms, return_inverse=True)
        starts_ms = np.array([self._bucket_of(end_ms - 1) for end_ms in distinct_ms.tolist()], np.int64)
        for start_ms in set(starts_ms.tolist()):
            picks = slice(None) if len(distinct_ms) == 1 else (starts_ms == start_ms)[places]
            self._add_to(start_ms, self._spread(*sum_by_key(rows[picks], table[:, picks])))

    def since(self, start_ms: int, asker: Hashable) -> Ints:
        """All rows' counts from the start of a bucket on, but for last lines that are 0.

        Quick if it is near the asker's last start.
        """
        if asker not in self._sums:
            known = [(1 << 62, self._no_counts()), *self._sums.values()]
            nearest_ms, sums = min(known, key=lambda pair: abs(pair[0] - start_ms))
            self._sums[asker] = nearest_ms, sums.copy()
        known_ms, table = self._sums[asker]
        if start_ms != known_ms:
            low_ms, high_ms = sorted((start_ms, known_ms))
            for bucket_ms in self._starts():
                if low_ms <= bucket_ms < high_ms:
                    table = self._plus(table, self._table(bucket_ms) * (1 if start_ms < known_ms else -1))
        self._sums[asker] = start_ms, (table := self._grown(table))
        return table

    def edges_ms(self, start_ms: int) -> list[int]:
        """Where buckets begin, from then on, that are made of whole roll-ups."""
        step_ms = math.lcm(self._period.rollup_ms, MINUTE_MS)
        starts_ms = range(start_ms - start_ms % step_ms, self.now_ms + 1, step_ms)
        return [ms for ms in starts_ms if self._bucket_of(ms) > ms - step_ms]

    def roll(self, now_ms: int) -> None:
        """Merge the buckets that have aged, and drop those that nothing reaches."""
        is_due = now_ms // HOUR_MS > self.now_ms // HOUR_MS
        self.now_ms = max(now_ms, self.now_ms)
        if not is_due:
            return
        oldest_ms = min(self._period.start_ms(now_ms), now_ms - HOURS_KEPT_MS)
        for start_ms in self._starts():
            is_kept, wider_ms = self.keeps_hours or start_ms >= oldest_ms, self._bucket_of(start_ms)
            if wider_ms != start_ms or not is_kept:
                table = self._table(start_ms).copy()
                self._add_to(start_ms, -table)
                del self._open[start_ms]
                self._sealed.pop(start_ms, None)
                if is_kept:
                    self._add_to(wider_ms, table)

    def entries(self) -> Iterator[tuple[int, Ints, Ints]]:
        """Each bucket's start, its rows with data, and their counts."""
        for start_ms in self._starts():
            yield start_ms, *_with_data(self._table(start_ms))

    def keep(self, kept: Bools) -> None:
        """Drop the same rows as `SeriesIndex.keep`. Must run before that."""
        self._seal()
        self._sums = {asker: (ms, self._grown(sums)[:, kept]) for asker, (ms, sums) in self._sums.items()}

    def snapshot(self) -> dict[str, bytes]:
        self._seal()
        return {f"bucket.{start_ms}": blob for start_ms, blob in self._sealed.items()}

    def _bucket_of(self, time_ms: int) -> int:
        hour_ms, step_ms = time_ms - time_ms % HOUR_MS, self._period.step_start_ms(time_ms)
        if self.now_ms - hour_ms > HOURS_KEPT_MS and not self.keeps_hours:
            return step_ms
        by_minute = self._has_minutes and self.now_ms - hour_ms <= _MINUTES_KEPT_MS
        return max(time_ms - time_ms % MINUTE_MS if by_minute else hour_ms, step_ms)

    def _starts(self) -> list[int]:
        return sorted(self._sealed.keys() | self._open.keys())

    def _add_to(self, start_ms: int, added: Ints) -> None:
        if start_ms not in self._open and len(self._open) * len(self._index) > _MOST_OPEN_COLUMNS:
            self._seal()
        self._open[start_ms] = self._plus(self._table(start_ms), added)
        for asker, (since_ms, sums) in self._sums.items():
            if start_ms >= since_ms:
                self._sums[asker] = since_ms, self._plus(sums, added)

    def _no_counts(self) -> Ints:
        return np.zeros((self._lines, len(self._index)), np.int64)

    def _grown(self, table: Ints) -> Ints:
        missing = [(0, self._lines - len(table)), (0, len(self._index) - table.shape[1])]
        return table if table.shape == (self._lines, len(self._index)) else np.pad(table, missing)

    def _plus(self, table: Ints, added: Ints) -> Ints:
        """May overwrite the first."""
        table = self._grown(table)
        table += self._grown(added)
        return table

    def _spread(self, rows: Ints, table: Ints) -> Ints:
        lines = np.flatnonzero(table.any(axis=1))
        self._lines = max(self._lines, int(lines.max(initial=0)) + 1)
        spread = self._no_counts()
        for line in lines.tolist():
            spread[line, rows] = table[line]
        return spread

    def _table(self, start_ms: int) -> Ints:
        if start_ms in self._open:
            return self._grown(self._open[start_ms])
        if start_ms not in self._sealed:
            return self._no_counts()
        id_steps, *lines = LEDGER.unpack(self._sealed[start_ms])[1]
        rows, enrolled = self._index.stored_rows(id_steps)
        return self._spread(rows, np.array(lines).compress(enrolled, axis=1))

    def _seal(self) -> None:
        for start_ms, table in self._open.items():
            rows, counts = _with_data(table)
            self._sealed[start_ms] = LEDGER.pack(None, self._index.id_steps(rows), *counts)
        self._open.clear()


def _with_data(table: Ints) -> tuple[Ints, Ints]:
    """The rows that have requests, and all their kinds of count."""
    counts = no_counts(len(rows := np.flatnonzero(table[TOTAL])))
    counts[: len(table)] = table.take(rows, axis=1)
    return rows, counts
