"""Fold a batch of events and uploads into pieces of windows."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tailwatch.columns import Event, Events, Floats, Ints, Uploads
from tailwatch.config.settings import Settings
from tailwatch.digest import Digests
from tailwatch.series import Series
from tailwatch.slo.evidence import DECODES, collect_evidence
from tailwatch.slo.objectives import Objectives
from tailwatch.windows.block import Block
from tailwatch.windows.partial import Piece

Rows = NDArray[np.int32]
# Sees what went into each piece: its window's start, series and digests, and each value with its row.
Observer = Callable[[int, Sequence[Series], Digests, Floats, Rows], None]
_LEAST_EVIDENCE_BUDGET = 24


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
        """One piece a window, with one row a series."""
        batches = [batch for batch in batches if len(batch)]
        if not batches:
            return
        known, series_index = _join_series(batches)
        latency_ms = np.concatenate([batch.latency_ms for batch in batches])
        firsts = [0, *accumulate(map(len, batches))]

        def event_at(position: int) -> Event:
            batch = bisect_right(firsts, position) - 1
            return batches[batch].event(position - firsts[batch])

        for start_ms, positions in self._by_window(np.concatenate([batch.timestamp_ms for batch in batches])):
            budget = max(self._evidence_budget * len(positions) // len(latency_ms), _LEAST_EVIDENCE_BUDGET)
            if len(positions) == len(latency_ms):
                yield self._piece(start_ms, known, series_index, latency_ms, event_at, budget)
            else:
                event = _through(positions, event_at)
                yield self._piece(
                    start_ms, known, series_index[positions], latency_ms[positions], event, budget
                )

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
        for start_ms, positions in self._by_window(np.concatenate([batch.start_ms for batch in batches])):
            yield whole.take(positions)._replace(start_ms=start_ms)

    def _by_window(self, times_ms: Ints) -> Iterator[tuple[int, Ints]]:
        first, last = int(times_ms.min()) // self._window_ms, int(times_ms.max()) // self._window_ms
        if first == last:
            yield first * self._window_ms, np.arange(len(times_ms))
            return
        # NumPy sorts narrow integers by radix.
        windows = (times_ms // self._window_ms - first).astype(np.min_scalar_type(last - first))
        order = np.argsort(windows, kind="stable")
        ordered = windows[order]
        for positions in np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1):
            yield (first + int(windows[positions[0]])) * self._window_ms, positions

    def _piece(
        self,
        start_ms: int,
        known: Sequence[Series],
        index: Rows,
        values: Floats,
        event: Callable[[int], Event],
        budget: int,
    ) -> Piece:
        series, rows = _number_rows(known, index)
        cuts = list(map(self._objectives.cuts, series))
        digests = Digests.from_values(values, rows, len(series), self._shape, cuts)
        if self._observe:
            self._observe(start_ms, series, digests, values, rows)
        evidence = collect_evidence(series, cuts, values, rows, event, self._random, budget=budget)
        first_offsets = np.zeros(len(series), np.int64)
        return Piece(
            start_ms, Block(series, digests, first_offsets, {one: [e] for one, e in evidence.items()})
        )


def _through(positions: Ints, event_at: Callable[[int], Event]) -> Callable[[int], Event]:
    return lambda position: event_at(int(positions[position]))


def _join_series(batches: Sequence[Events]) -> tuple[Sequence[Series], Rows]:
    """One list of series for all batches, and each event's place in it. Most share their list."""
    lists = {id(batch.series): batch.series for batch in batches}
    if len(lists) == 1:
        return batches[0].series, np.concatenate([batch.series_index for batch in batches])
    shift = dict(zip(lists, accumulate(map(len, lists.values()), initial=0), strict=False))
    known = [one for series in lists.values() for one in series]
    return known, np.concatenate([batch.series_index + shift[id(batch.series)] for batch in batches])


def _number_rows(known: Sequence[Series], index: Rows) -> tuple[list[Series], Rows]:
    """The distinct series in use, and each event's row among them."""
    used = np.zeros(len(known), bool)
    used[index] = True
    in_use = np.flatnonzero(used)
    row_of: dict[Series, int] = {}
    rows = np.empty(len(known), np.int32)
    rows[in_use] = [row_of.setdefault(known[place], len(row_of)) for place in in_use.tolist()]
    return list(row_of), rows.take(index)
