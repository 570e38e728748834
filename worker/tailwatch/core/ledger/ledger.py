"""What one objective counted, by series and time. It is a cache: the digests can give it again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tailwatch.config.selector import matches
from tailwatch.core.catalog import numbered
from tailwatch.core.ledger.buckets import HOURS_KEPT_MS, Buckets
from tailwatch.core.ledger.counts import LEDGER, NEVER, Counts, ledger_table, no_counts, sum_by_key
from tailwatch.core.ledger.series_index import SeriesIndex
from tailwatch.core.ledger.window_counts import FAR_MS, StoredWindows, WindowCounts, keys_of, rows_and_ends
from tailwatch.core.objectives.counting import TOTAL
from tailwatch.core.objectives.periods import DAY_MS, HOUR_MS, MINUTE_MS
from tailwatch.core.objectives.rules import Rule
from tailwatch.core.objectives.schedule import MaintenanceSchedule
from tailwatch.digest import Digests
from tailwatch.digest.arrays import Bools, Ints
from tailwatch.model.series import Series, is_failed

_TRIM_GROWTH = 1.125  # trimming copies every entry, so it waits until they have grown by this much


class Entries(NamedTuple):
    """Counts in order of row, and then of time."""

    rows: Ints
    ends_ms: Ints
    table: Ints


class Ledger:
    """Counts are kept window by window for as far as the rule looks back, and in buckets for its period."""

    def __init__(
        self,
        rule: Rule,
        schedule: MaintenanceSchedule,
        window_ms: int,
        blobs: Mapping[str, bytes],
        began_ms: int = NEVER,
    ) -> None:
        """`began_ms` is how far the job has come, if it has a past that a new ledger knows nothing of."""
        self.rule, self.schedule, self.window_ms = rule, schedule, window_ms
        head = LEDGER.unpack(blobs["head"])[0] if blobs else {}
        if head and head["maintenance"] != self._maintenance(head["now_ms"]):
            blobs, head = {}, {}  # it counted what has since been excused, or the reverse
        self.began_ms: int = head.get("began_ms", began_ms)
        self.is_whole: bool = head.get("is_whole", began_ms == NEVER)  # it lacks nothing of its period
        self.wants_fill: bool = head.get("wants_fill", not self.is_whole)
        self.index = SeriesIndex(rule, blobs)
        self.buckets = Buckets(rule, self.index, head.get("now_ms", max(began_ms, 0)), blobs)
        self.since_fill_began: Buckets | None = None
        self.open: dict[int, Ints] | None = None  # open windows by their ends, while those are being counted
        self.late_rows: list[Ints] = []  # those whose late data still waits for a verdict
        self._stored = StoredWindows(self.index, blobs)
        self._windows, self._trimmed_size = WindowCounts(window_ms), 0
        self._unsorted, self._stored.restored = self._stored.restored, []
        self._blobs: dict[str, bytes] | None = None

    @property
    def now_ms(self) -> int:
        """Where the period ends."""
        return self.buckets.now_ms

    @property
    def oldest_ms(self) -> int:
        return min(self.rule.period.start_ms(self.now_ms), self.now_ms - HOURS_KEPT_MS)

    @property
    def shown(self) -> Bools:
        """The series that have not been given up. A service that the objective names always keeps one."""
        index = self.index
        shown: Bools = index.last_seen > self.now_ms - self.rule.patience_ms
        if self.rule.named_services:
            newest = index.last_seen == index.services.most(index.last_seen)[index.services.of_row]
            is_known = (index.last_seen != NEVER) | (index.heard != NEVER)
            shown |= newest & is_known & index.services.where(self.rule.named_services.__contains__)
        return shown

    @property
    def windows(self) -> WindowCounts:
        if self._unsorted:
            keys, tables = zip(*self._unsorted, strict=True)
            self._windows.add(*sum_by_key(np.concatenate(keys), np.hstack(tables)))
            self._unsorted = []
        return self._windows

    def count(self, series: Sequence[Series], ends_ms: Ints, digests: Digests) -> tuple[Ints, Ints, Entries]:
        """The digests that the rule covers, each one's counts, and their sums by row and window."""
        series = numbered(series)
        rows = self.index.rows_for(series)
        covered = np.flatnonzero(rows >= 0)
        if len(covered) < len(rows):
            series, digests = series.take(covered), digests.take(covered)
        table = ledger_table(self.rule, digests, series.facts(is_failed, bool))
        keys, sums = sum_by_key(keys_of(rows[covered], ends_ms[covered]), table)
        return covered, table, Entries(*rows_and_ends(keys), sums)

    def add(self, entries: Entries) -> Entries:
        """Of closed windows. Returns those that count, which is all that are not in maintenance."""
        self.index.note_data(entries.rows, entries.ends_ms - self.window_ms, entries.ends_ms)
        entries = self._outside_maintenance(entries)
        for buckets in filter(None, (self.buckets, self.since_fill_began)):
            buckets.add(*entries)
        self._add_windows(*entries)
        return entries

    def add_open(self, end_ms: int, entries: Entries) -> None:
        """Of a window that has not closed."""
        entries, table = self._outside_maintenance(entries), self.open_table(end_ms)
        for line in np.flatnonzero(entries.table.any(axis=1)).tolist():
            table[line, entries.rows] += entries.table[line]

    def open_table(self, end_ms: int) -> Ints:
        assert self.open is not None
        table = self.open.get(end_ms, no_counts(0))
        if missing := len(self.index) - table.shape[1]:
            table = self.open[end_ms] = np.hstack([table, no_counts(missing)])
        return table

    def add_history(self, series: Sequence[Series], starts_ms: Ints, ends_ms: Ints, table: Ints) -> None:
        """Counts of windows, roll-ups or several of those, with maintenance already taken out."""
        rows = self.index.rows_for(numbered(series))
        covered = (rows >= 0) & (ends_ms > self.oldest_ms)
        rows = rows[covered]
        starts_ms = starts_ms[covered]
        ends_ms = ends_ms[covered]
        table = table[:, covered]
        self.index.note_data(rows, starts_ms, np.minimum(ends_ms, self.now_ms))
        # By its start, so that a roll-up does not pass for the latest minutes of a burn.
        self.buckets.add(rows, starts_ms + 1, table)
        windows = (ends_ms - starts_ms == self.window_ms) & (ends_ms <= self.began_ms) & (table[TOTAL] > 0)
        self._add_windows(rows[windows], ends_ms[windows], table[:, windows])
        self.pass_time(self.now_ms)

    def take_over(self, live: "Ledger") -> None:
        """Having been filled from history, take the windows of the ledger that stood in, and its news."""
        assert live.since_fill_began
        index = self.index
        # A service that stopped just before the edit is still missed. One that stopped long ago pages nobody.
        recent = index.last_seen > self.began_ms - (self.rule.no_data_after_ms or 0)
        index.heard[recent] = index.last_seen[recent] if not live.is_whole else NEVER
        rows = index.enrol(live.index.series)
        index.note_data(rows, live.index.first_seen, live.index.last_seen)
        self.hear(rows, live.index.heard)
        self.late_rows = [rows[late] for late in live.late_rows]
        self.pass_time(live.now_ms)
        for start_ms, live_rows, table in live.since_fill_began.entries():
            self.buckets.add(rows[live_rows], np.full(len(live_rows), start_ms + 1), table)
        cut_ms = max(self.began_ms, -FAR_MS)
        self._windows = self.windows.within(np.arange(len(index)), -FAR_MS, cut_ms)
        windows = live.windows.within(np.arange(len(rows)), cut_ms)
        live_rows, ends_ms = rows_and_ends(windows.keys)
        self._add_windows(rows[live_rows], ends_ms, windows.table())
        self.began_ms, self.is_whole, self.wants_fill = live.began_ms, True, False

    def trailing(self, length_ms: int | None, rows: Ints, ends_ms: Ints) -> Counts:
        """From the bucket so long before each end, or from the period's start, to the newest counts."""
        if length_ms:
            starts_ms = ends_ms - length_ms
            starts_ms -= starts_ms % (MINUTE_MS if length_ms <= HOUR_MS else HOUR_MS)
        else:
            distinct_ms, places = np.unique(ends_ms, return_inverse=True)
            starts_ms = np.array(list(map(self.rule.period.start_ms, distinct_ms.tolist())), np.int64)[places]
        table, distinct = no_counts(len(rows)), np.unique(starts_ms).tolist()
        for start_ms in distinct:
            picks = slice(None) if len(distinct) == 1 else starts_ms == start_ms
            sums = self.buckets.since(start_ms, length_ms)
            table[: len(sums), picks] = sums.take(rows[picks], axis=1)
        return Counts(table, np.maximum(starts_ms, self.index.first_seen[rows]))

    def pass_time(self, now_ms: int) -> None:
        self.buckets.roll(now_ms)
        if self.open:
            self.open = {end_ms: table for end_ms, table in self.open.items() if end_ms > now_ms}
        size = len(self._windows) + sum(len(keys) for keys, _ in self._unsorted)
        if size > _TRIM_GROWTH * self._trimmed_size:
            rows = np.flatnonzero(self.index.last_seen > self.now_ms - DAY_MS)
            _, long = self.windows.stretches(self.rule, rows, self.index.last_seen[rows])
            self._windows = self.windows.within(rows, long.start_ms)
            self._trimmed_size = len(self._windows)

    def keep(self, kept: Bools) -> None:
        """Forget the other rows."""
        self._windows = self.windows.keep(kept)
        self.open = None
        for buckets in filter(None, (self.buckets, self.since_fill_began)):
            buckets.keep(kept)
        self.index.keep(kept)
        self._blobs = None

    def hear(self, rows: Ints, times_ms: Ints | int) -> None:
        """Time these rows' silence from then."""
        np.maximum.at(self.index.heard, rows, times_ms)
        self._blobs = None

    def expect(self, services: Sequence[str], now_ms: int) -> None:
        """Give a row to each of these services that was never heard from, and time its silence from now."""
        heard = self.index.services.most(self.index.heard).tolist()
        heard_ms = dict(zip(self.index.services.numbers, heard, strict=True))
        if missing := [Series(service) for service in services if heard_ms.get(service, NEVER) == NEVER]:
            self.hear(self.index.enrol(missing), now_ms)

    def snapshot(self) -> dict[str, bytes]:
        if self._blobs is None:
            aged_ms = self.now_ms - self.rule.lookback_ms
            self._blobs = self.index.snapshot() | self._stored.snapshot(self.windows, aged_ms)
        head = {name: getattr(self, name) for name in ("now_ms", "began_ms", "is_whole", "wants_fill")}
        head["maintenance"] = self._maintenance(self.now_ms)
        return {"head": LEDGER.pack(head), **self._blobs, **self.buckets.snapshot()}

    def _add_windows(self, rows: Ints, ends_ms: Ints, table: Ints) -> None:
        if not (recent := ends_ms > self.now_ms - DAY_MS).all():
            rows, ends_ms, table = rows[recent], ends_ms[recent], table[:, recent]
        self._unsorted.append(sum_by_key(keys_of(rows, ends_ms), table))
        self._stored.note_change(np.unique(ends_ms).tolist())
        self._blobs = None

    def _outside_maintenance(self, entries: Entries) -> Entries:
        rows, ends_ms, table = entries
        if not (self.schedule and len(rows)):
            return entries
        counted = np.ones(len(rows), bool)
        for start, end, services in self.schedule.within(ends_ms.min() - self.window_ms, ends_ms.max()):
            named = self.index.services.where(lambda service: matches(service, services))  # noqa: B023
            counted &= ~(named[rows] & (start < ends_ms) & (ends_ms <= end))
        return Entries(rows[counted], ends_ms[counted], table[:, counted])

    def _maintenance(self, now_ms: int) -> str:
        """That which its counts leave out."""
        return repr(self.schedule.within(now_ms - self.rule.period.length_ms - HOURS_KEPT_MS, now_ms))
