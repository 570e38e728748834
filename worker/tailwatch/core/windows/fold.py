"""Fold a batch of events and uploads into pieces of windows."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from itertools import accumulate

import numpy as np

from tailwatch.config.settings import Settings
from tailwatch.core.evidence.sampling import DECODES, collect_evidence
from tailwatch.core.slo.objectives import Objectives
from tailwatch.core.windows.block import Block
from tailwatch.core.windows.partial import Piece
from tailwatch.digest import Digests
from tailwatch.digest.arrays import Floats, Ints
from tailwatch.model.columns import Event, Events, Uploads
from tailwatch.model.series import Series

# Sees what went into each piece: its window's start, series and digests, and each value with its row.
Observer = Callable[[int, Sequence[Series], Digests, Floats, Ints], None]
_LEAST_EVIDENCE_BUDGET = 24
# Sorting takes about 50 bytes an event, so a large window is folded in portions.
_PORTION_EVENTS = 280_000


class Folder:
    def __init__(
        self, settings: Settings, observe: Observer | None = None, evidence_budget: int = DECODES
    ) -> None:
        self._window_ms = settings.window.ms
        self._shape = settings.shape
        self._objectives = Objectives(settings)
        self._observe = observe
        self._evidence_budget = evidence_budget  # events that one fold may decode whole
        self._random = np.random.default_rng(0)

    def fold_events(self, batches: Sequence[Events]) -> Iterator[Piece]:
        """A piece has one window, and one row a series."""
        by_window: dict[int, list[Events]] = defaultdict(list)
        for batch in filter(len, batches):
            for start_ms, rows in self._by_window(batch.timestamp_ms):
                by_window[start_ms].append(batch if rows is None else _select(batch, rows))
        total = sum(map(len, batches))
        for start_ms, window in sorted(by_window.items()):
            for parts in _portions(window):
                budget = self._evidence_budget * sum(map(len, parts)) // total
                yield self._piece(start_ms, parts, max(budget, _LEAST_EVIDENCE_BUDGET))

    def fold_uploads(self, batches: Sequence[Uploads]) -> Iterator[Piece]:
        """One piece a window. Rows stay apart, so that the agent can drop repeats."""
        series = [one for batch in batches for one in batch.series]
        if not series:
            return
        identities = (identity.encode() for batch in batches for identity in batch.identity)
        hashes = b"".join(blake2b(identity, digest_size=8).digest() for identity in identities)
        digests = Digests.concatenate([batch.digests for batch in batches])
        whole = Piece(
            0, Block(series, digests, np.zeros(len(series), np.int64)), np.frombuffer(hashes, "<i8")
        )
        for start_ms, rows in self._by_window(np.concatenate([batch.start_ms for batch in batches])):
            yield (whole if rows is None else whole.take(rows))._replace(start_ms=start_ms)

    def _by_window(self, times_ms: Ints) -> Iterator[tuple[int, Ints | None]]:
        """Each window's start and rows. None stands for all of them, which is the usual case."""
        first, last = int(times_ms.min()) // self._window_ms, int(times_ms.max()) // self._window_ms
        if first == last:
            yield first * self._window_ms, None
            return
        # NumPy sorts narrow integers by radix.
        windows = (times_ms // self._window_ms - first).astype(np.min_scalar_type(last - first))
        order = np.argsort(windows, kind="stable")
        ordered = windows[order]
        for rows in np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1):
            yield (first + int(windows[rows[0]])) * self._window_ms, rows

    def _piece(self, start_ms: int, parts: Sequence[Events], evidence_budget: int) -> Piece:
        firsts = [0, *accumulate(map(len, parts))]

        def event_at(position: int) -> Event:
            part = bisect_right(firsts, position) - 1
            return parts[part].event(position - firsts[part])

        series, rows = _number_rows(*_join_series(parts))
        values = np.concatenate([part.latency_ms for part in parts])
        cuts = list(map(self._objectives.cuts, series))
        digests = Digests.from_values(values, rows, len(series), self._shape, cuts)
        if self._observe:
            self._observe(start_ms, series, digests, values, rows)
        found = collect_evidence(series, cuts, values, rows, event_at, self._random, evidence_budget)
        evidence = {one: [sample] for one, sample in found.items()}
        return Piece(start_ms, Block(series, digests, np.zeros(len(series), np.int64), evidence))


def _portions(batches: Sequence[Events]) -> Iterator[Sequence[Events]]:
    count = min(-(-sum(map(len, batches)) // _PORTION_EVENTS), len(batches))
    return (batches[len(batches) * n // count : len(batches) * (n + 1) // count] for n in range(count))


def _select(batch: Events, rows: Ints) -> Events:
    columns = batch.timestamp_ms[rows], batch.latency_ms[rows], batch.series_index[rows]
    return Events(*columns, batch.series, lambda row: batch.event(int(rows[row])))


def _join_series(batches: Sequence[Events]) -> tuple[Sequence[Series], Ints]:
    """One list of series for all batches, and each event's place in it. Most share their list."""
    lists = {id(batch.series): batch.series for batch in batches}
    if len(lists) == 1:
        return batches[0].series, np.concatenate([batch.series_index for batch in batches], dtype=np.int64)
    shift = dict(zip(lists, accumulate(map(len, lists.values()), initial=0), strict=False))
    known = [one for series in lists.values() for one in series]
    return known, np.concatenate(
        [batch.series_index + shift[id(batch.series)] for batch in batches], dtype=np.int64
    )


def _number_rows(known: Sequence[Series], index: Ints) -> tuple[list[Series], Ints]:
    """The distinct series in use, and each event's row among them."""
    used = np.zeros(len(known), bool)
    used[index] = True
    in_use = np.flatnonzero(used)
    row_of: dict[Series, int] = {}
    rows = np.empty(len(known), np.int64)
    rows[in_use] = [row_of.setdefault(known[place], len(row_of)) for place in in_use.tolist()]
    return list(row_of), rows.take(index, mode="clip")
