"""Fold a batch of events and uploads into pieces of windows."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from tailwatch.config.settings import Settings
from tailwatch.core.catalog import NumberedSeries, SeriesCatalog, by_service, distinct, numbered, rows_by_id
from tailwatch.core.evidence.sampling import DECODES, LEAST_DECODES, collect_evidence, plan_draws
from tailwatch.core.objectives.rules import Objectives
from tailwatch.core.windows.block import Block, EvidenceParts
from tailwatch.core.windows.partial import WindowPiece
from tailwatch.core.windows.window_run import WindowRun, window_rows
from tailwatch.digest import Digests
from tailwatch.digest.arrays import Floats, Ints
from tailwatch.model.columns import Events, Uploads, join_events
from tailwatch.model.series import Series
from tailwatch.native import compiled_steps

# Sees the first window of each run: its start, series and digests, and each value with its row.
Observer = Callable[[int, Sequence[Series], Digests, Floats, Ints], None]
# Folding takes about 50 bytes an event, so a large window is folded in portions.
_PORTION_EVENTS = 600_000
_PORTION_EVENTS_A_SERIES = 500  # but each portion repeats the series, so with many they are larger
# Windows this full share one draw of evidence, as a live job's flushes of them would each have had one.
_BUSY_WINDOW_EVENTS = 20_000


class WindowFolder:
    def __init__(
        self,
        settings: Settings,
        observe: Observer | None = None,
        evidence_budget: int = DECODES,
        destination: Callable[[Series], int] | None = None,
    ) -> None:
        """Rows with the same `destination` come out side by side, which makes routing them cheap."""
        self._destination = destination
        self._catalog = SeriesCatalog()
        # By the identity of a decoder's list of series: that list, and its entries' ids.
        self._known_lists: dict[int, tuple[Sequence[Series], Ints]] = {}
        self._window_ms = settings.window.ms
        self._shape, self._steps = settings.shape, compiled_steps()
        self._objectives = Objectives(settings)
        self._observe = observe
        self._evidence_budget = evidence_budget  # events that one fold may decode whole
        self._random = np.random.default_rng(0)

    def fold_events(self, batches: Sequence[Events]) -> Iterator[WindowPiece]:
        """A piece has one window, and one row a series."""
        return (WindowPiece(*window) for run in self.fold_runs(batches) for window in run.windows())

    def fold_runs(self, batches: Sequence[Events]) -> Iterator[WindowRun]:
        """Windows with few events are folded together. One with very many is in several runs."""
        if not (batches := list(self._with_ids([batch for batch in batches if len(batch)]))):
            return
        total = sum(map(len, batches))
        groups = {0: batches}
        if total > _PORTION_EVENTS:
            range_ms = int(np.ptp([(batch.timestamp_ms[0], batch.timestamp_ms[-1]) for batch in batches]))
            windows_a_group = max(range_ms // self._window_ms * _PORTION_EVENTS // total, 1)
            groups, length_ms = defaultdict(list), windows_a_group * self._window_ms
            for batch in batches:
                for group, rows in _grouped(batch.timestamp_ms, length_ms):
                    groups[group].append(batch if rows is None else batch.take(rows))
        most_events = max(_PORTION_EVENTS, _PORTION_EVENTS_A_SERIES * len(self._catalog))
        for _, grouped in sorted(groups.items()):
            for parts in _portions(grouped, most_events):
                yield self._run(join_events(parts), self._evidence_budget / total)

    def fold_uploads(self, batches: Sequence[Uploads]) -> Iterator[WindowPiece]:
        """One piece a window. Rows stay apart, so that the agent can drop repeats."""
        series = [name for batch in batches for name in batch.series]
        if not series:
            return
        identities = (identity.encode() for batch in batches for identity in batch.identity)
        hashes = b"".join(blake2b(identity, digest_size=8).digest() for identity in identities)
        digests = Digests.concatenate([batch.digests for batch in batches])
        whole = WindowPiece(
            0, Block(numbered(series), digests, np.zeros(len(series), np.int64)), np.frombuffer(hashes, "<i8")
        )
        starts_ms = np.concatenate([batch.start_ms for batch in batches])
        for window, rows in _grouped(starts_ms, self._window_ms):
            yield (whole if rows is None else whole.take(rows))._replace(start_ms=window * self._window_ms)

    def _with_ids(self, batches: Sequence[Events]) -> Iterator[Events]:
        """The batches, with ids in the catalog as their `series_index`."""
        lists = {id(batch.series): batch.series for batch in batches}
        # Once the decoder has forgotten a list, but not while it is still in use: to number it again is slow.
        if lists and self._known_lists.keys() - lists.keys():
            self._catalog, self._known_lists = SeriesCatalog(), {}
        for key, series in lists.items():
            _, ids = self._known_lists.setdefault(key, (series, np.empty(0, np.int64)))
            if len(series) > len(ids):
                self._known_lists[key] = series, np.append(ids, self._catalog.number(series[len(ids) :]).ids)
        for batch in batches:
            ids = self._known_lists[id(batch.series)][1]
            if len(self._known_lists) == 1 and len(ids) == len(self._catalog):
                yield batch  # a list with no repeats is numbered as the catalog is
            else:
                yield replace(batch, series_index=ids.take(batch.series_index).astype(np.int32))

    def _run(self, events: Events, decodes_an_event: float) -> WindowRun:
        series, series_rows = self._rows(events.series_index.astype(np.int64))
        first = int(events.timestamp_ms.min()) // self._window_ms
        if first == int(events.timestamp_ms.max()) // self._window_ms:  # as in a live job
            windows, row_windows = None, np.zeros(len(series), np.int64)
            row_series, rows = series, series_rows
        else:
            windows = events.timestamp_ms // self._window_ms - first
            row_windows, places, rows = window_rows(windows, series_rows)
            row_series = series.take(places)
        cuts = row_series.facts(self._objectives.cuts, object).tolist()
        digests = Digests.from_values(
            events.latency_ms, rows, len(cuts), self._shape, cuts, events.weight, self._steps
        )
        # The observer compares digests with the values themselves, each counted once.
        if self._observe and events.weight is None:
            of_first = row_series[: row_windows.searchsorted(1)]
            self._observe(first * self._window_ms, of_first, digests, events.latency_ms, rows)
        evidence = {
            (first + window) * self._window_ms: found
            for window, found in self._evidence(events, series, series_rows, windows, decodes_an_event)
        }
        block = Block(row_series, digests, np.zeros(len(cuts), np.int64))
        return WindowRun((first + row_windows) * self._window_ms, block, evidence)

    def _evidence(
        self,
        events: Events,
        series: NumberedSeries,
        rows: Ints,
        windows: Ints | None,
        decodes_an_event: float,
    ) -> Iterator[tuple[int, EvidenceParts]]:
        sampled_above = series.facts(self._objectives.sampled_above, object).tolist()
        if not any(sampled_above):
            return
        draws, budgets = np.zeros(1, np.int64), np.array([LEAST_DECODES])
        if windows is not None and len(events) < _BUSY_WINDOW_EVENTS * (windows.max() + 1):
            draws, budgets = plan_draws(sampled_above, events.latency_ms, rows, windows)
        for draw, picks in _grouped(draws, 1):
            drawn, at = (events, slice(None)) if picks is None else (events.take(picks), picks)
            found = collect_evidence(
                *(series, sampled_above, drawn.latency_ms, rows[at], drawn.event, self._random),
                budget=max(int(decodes_an_event * len(drawn)), budgets.item(draw)),
                stands_for=drawn.weight,
                windows=None if windows is None else windows[at],
            )
            for window, samples in found.items():
                yield window, {name: [sample] for name, sample in samples.items()}

    def _rows(self, event_ids: Ints) -> tuple[NumberedSeries, Ints]:
        """The distinct series, and each event's row among them."""
        ids = distinct(event_ids, self._catalog)
        if self._destination:
            ids = by_service(ids, self._catalog)
            ids = ids[self._catalog.column(self._destination, np.int16)[ids].argsort(kind="stable")]
        return NumberedSeries(self._catalog, ids), rows_by_id(ids, self._catalog).take(event_ids, mode="clip")


def _grouped(values: Ints, length: int) -> Iterator[tuple[int, Ints | None]]:
    """Each quotient by `length`, and the rows that have it. None stands for all, which is the usual case."""
    first, last = int(values.min()) // length, int(values.max()) // length
    if first == last:
        yield first, None
        return
    # NumPy sorts narrow integers by radix.
    groups = (values // length - first).astype(np.min_scalar_type(last - first))
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    for rows in np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1):
        yield first + int(groups[rows[0]]), rows


def _portions(batches: Sequence[Events], most_events: int) -> Iterator[Sequence[Events]]:
    count = min(-(-sum(map(len, batches)) // most_events), len(batches))
    return (batches[len(batches) * n // count : len(batches) * (n + 1) // count] for n in range(count))
