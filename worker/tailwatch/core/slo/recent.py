"""Each series' counts, window by window, for as far back as a verdict can reach."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tailwatch.core.slo.objectives import DAY_MS, Rule
from tailwatch.core.slo.series_index import SeriesIndex
from tailwatch.digest.arrays import Bools, Ints, offsets_of
from tailwatch.model.blobs import pack, unpack

_TIME_BITS = 40
_EPOCH = 1 << _TIME_BITS - 1  # keeps times before 1970 positive
_SEGMENT_S = 300


class Counts(NamedTuple):
    """Requests in a span of time, for each series."""

    total: Ints
    slow: Ints
    doubtful: Ints  # may be slow too: their digest had no cut at the threshold
    start_ms: Ints


class Spans(NamedTuple):
    window: Counts
    short: Counts  # the window, stretched back to hold min_samples
    long: Counts  # the lookback, likewise


class Recent:
    """Entries lie sorted by row and then by window, so every span is a difference of two running sums.

    A window is stored as one blob that is not rewritten. Past the lookback only quiet series keep entries,
    and those are gathered into one blob for every five minutes.
    """

    def __init__(
        self, rule: Rule, window_ms: int, series_index: SeriesIndex, blobs: Mapping[str, bytes]
    ) -> None:
        self._rule, self._window_ms, self._series_index = rule, window_ms, series_index
        self._stored: dict[str, tuple[bytes, int]] = {}  # each blob, and how many entries it holds
        self._added_s: set[int] = set()
        keys, counts = [np.empty(0, np.int64)], [np.empty((3, 0), np.int64)]
        for name, blob in blobs.items():
            if name.startswith("recent."):
                id_steps, end_s, *columns = unpack(blob)[1]
                rows, enrolled = series_index.stored_rows(id_steps)
                keys.append(_keys(rows, end_s[enrolled] * 1000))
                counts.append(np.array(columns)[:, enrolled])
                self._stored[name] = blob, len(end_s)
        order = np.concatenate(keys).argsort()
        self._keys = np.concatenate(keys)[order]
        self._columns = list(np.concatenate(counts, axis=1)[:, order])

    def add(self, end_ms: int, rows: Ints, counts: Ints) -> None:
        """`rows` ascend. `counts` holds their total, slow and doubtful requests."""
        self._added_s.add(end_ms // 1000)
        keys = _keys(rows, end_ms)
        at = self._keys.searchsorted(keys)
        known = self._keys.searchsorted(keys, "right") > at
        if known.any():
            for column, added in zip(self._columns, counts, strict=True):
                column[at[known]] += added[known]
            keys, at, counts = keys[~known], at[~known], counts[:, ~known]
        at += np.arange(len(at))
        old = np.ones(len(self._keys) + len(at), bool)
        old[at] = False

        def insert(column: Ints, added: Ints) -> Ints:
            merged = np.empty(len(old), np.int64)
            merged[at], merged[old] = added, column
            return merged

        self._keys = insert(self._keys, keys)
        self._columns = list(map(insert, self._columns, counts))

    def review(self, now_ms: int) -> Spans:
        """Every series' spans that end now. Forgets the entries that no later span can reach."""
        rows = np.arange(len(self._series_index))
        sums = [offsets_of(column) for column in self._columns]

        def first_after(age_ms: int) -> Ints:
            return self._keys.searchsorted(_keys(rows, now_ms - age_ms), "right")

        end = self._keys.searchsorted(rows + 1 << _TIME_BITS)
        enough = sums[0].searchsorted(sums[0][end] - self._rule.min_samples, "right") - 1
        short = np.maximum(enough, first_after(DAY_MS))
        long = np.minimum(short, first_after(self._rule.lookback_ms))

        def counts(first: Ints) -> Counts:
            start_ms, held = np.full(len(rows), now_ms), first < end
            start_ms[held] = _end_s(self._keys[first[held]]) * 1000 - self._window_ms
            total, slow, doubtful = (running[end] - running[first] for running in sums)
            return Counts(total, slow, doubtful, start_ms)

        spans = Spans(counts(first_after(1)), counts(short), counts(long))
        edges = np.column_stack([long, end]).ravel()
        self._select(np.tile([False, True], len(rows)).repeat(np.diff(edges, prepend=0)))
        return spans

    def forget(self, forgotten: Bools) -> None:
        self._select(~forgotten[self._keys >> _TIME_BITS])

    def keep(self, kept: Bools) -> None:
        """Follow `SeriesIndex.keep`."""
        self.forget(~kept)
        self._keys -= (~kept).cumsum()[self._keys >> _TIME_BITS] << _TIME_BITS

    def snapshot(self, now_ms: int) -> dict[str, bytes]:
        end_s = _end_s(self._keys)
        stored = {}
        for (after_s, until_s), live in self._segments(end_s, now_ms).items():
            name = f"recent.{after_s}.{until_s}"
            blob, held = self._stored.get(name, (b"", 0))
            # A blob may keep entries that were forgotten, since no span reaches them.
            if not live <= held < 2 * live or any(after_s < added <= until_s for added in self._added_s):
                picks = np.flatnonzero((end_s > after_s) & (end_s <= until_s))
                id_steps = self._series_index.id_steps(self._keys[picks] >> _TIME_BITS)
                blob = pack(None, id_steps, end_s[picks], *(column[picks] for column in self._columns))
                held = live
            stored[name] = blob, held
        self._stored = stored
        self._added_s.clear()
        return {name: blob for name, (blob, _) in stored.items()}

    def _segments(self, end_s: Ints, now_ms: int) -> dict[tuple[int, int], int]:
        """The range of window ends in each blob, and how many entries lie in it."""
        seconds, entries = np.unique(end_s, return_counts=True)
        aged = seconds <= (now_ms - self._rule.lookback_ms) // 1000 // _SEGMENT_S * _SEGMENT_S
        until_s = np.where(aged, -(-seconds // _SEGMENT_S) * _SEGMENT_S, seconds)
        until_s, firsts = np.unique(until_s, return_index=True)
        after_s = until_s - np.where(aged[firsts], _SEGMENT_S, 1)
        live = np.add.reduceat(entries, firsts)
        return dict(zip(zip(after_s.tolist(), until_s.tolist(), strict=True), live.tolist(), strict=True))

    def _select(self, kept: Bools) -> None:
        if not kept.all():
            self._keys = self._keys[kept]
            self._columns = [column[kept] for column in self._columns]


def _keys(rows: Ints, end_ms: int | Ints) -> Ints:
    return rows << _TIME_BITS | end_ms // 1000 + _EPOCH


def _end_s(keys: Ints) -> Ints:
    return (keys & (1 << _TIME_BITS) - 1) - _EPOCH
