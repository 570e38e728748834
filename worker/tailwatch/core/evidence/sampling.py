"""Sampling requests for evidence, on a fixed budget of decodes.

Any request of a series with an objective can be drawn, and it is weighted by the inverse of its chance.
So tallies stay unbiased when added across flushes and workers, while most of the budget goes to the
series that look worst.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwatch.core.catalog import numbered, renumber, service_key
from tailwatch.core.evidence.tallies import (
    ALL,
    FAILED_CUT,
    MAX_CUTS,
    SEPARATOR,
    EvidenceTally,
    encode,
    merge_evidence,
    trim_traces,
)
from tailwatch.digest import Cuts
from tailwatch.digest.arrays import Bools, Floats, Ints
from tailwatch.digest.memory_layout import shared_cuts
from tailwatch.model.columns import Event
from tailwatch.model.series import ERROR, Series

DECODES = 160
LEAST_DECODES = 24  # for one draw
_DECODES_A_SLOW_REQUEST, _MOST_DECODES = 10, 400
_WINDOWS_A_DRAW = 30
_CANDIDATES = 4096
# A series stands out with this part of the sum of all series' slow shares. In a wide outage none has that,
# so a high share of its own is enough too.
_STANDS_OUT, _HIGH_SHARE = 0.04, 0.2
_MAX_LABELS = 24
_MAX_TEXT = 80
_SEARCHED_SERIES = 4  # the worst ones, whose very slowest request is looked up too


def collect_evidence(
    series: Sequence[Series],
    cuts: Sequence[Cuts],
    values: Floats,
    rows: NDArray[Any],
    event: Callable[[int], Event],
    rng: np.random.Generator,
    budget: int = DECODES,
    stands_for: Ints | None = None,
    windows: Ints | None = None,
) -> dict[int, dict[Series, bytes]]:
    """Value i belongs to series[rows[i]]. `cuts` are each one's `sampled_above`. Decodes about `budget`.

    A value that a sampler kept counts as the `stands_for` requests that it represents. One draw can cover
    several windows: the result is by each value's entry in `windows`, or else all under 0.
    """
    if not len(values) or not any(cuts):
        return {}
    levels = _levels(cuts)
    rows = rows.astype(np.intp, copy=False)
    totals = np.bincount(rows, minlength=len(series))
    pairs = _pairs(series, levels[0] == FAILED_CUT)
    _, services = np.unique(numbered(series).facts(service_key, np.int64), return_inverse=True)
    pair_totals = np.maximum(np.bincount(pairs, totals, len(series))[pairs], 1)
    urgency = np.zeros(len(series))  # each series' claim on the samples of the baseline
    standing_out = np.zeros(len(series), bool)
    tallies: dict[tuple[int, int], dict[float, EvidenceTally]] = {}  # by window and row, then by cut

    def tally_of(index: int, cut: float) -> EvidenceTally:
        of_row = tallies.setdefault((0 if windows is None else windows.item(index), rows.item(index)), {})
        return of_row.get(cut) or of_row.setdefault(cut, EvidenceTally(cut))

    for level, slow in zip(levels, _slow_requests(levels, values, rows), strict=False):
        slow_rows = rows[slow]
        counts = np.bincount(slow_rows, minlength=len(series))
        shares = counts / pair_totals
        urgency += shares / shares.sum()
        stands_out = shares >= min(_STANDS_OUT * shares.sum(), _HIGH_SHARE)
        standing_out |= stands_out
        claims = _service_claims(services, shares, shares)
        picks, weights = _draw(slow_rows, counts, claims, stands_out, 0.55 * budget / len(levels), rng)
        if stands_for is not None:
            weights *= stands_for[slow[picks]]
        keys = (rng.exponential(size=len(picks)) / weights).tolist()
        for index, weight, key in zip(slow[picks].tolist(), weights.tolist(), keys, strict=True):
            _count(tally_of(index, level.item(rows[index])), event(index), weight, key)
        for row in shares.argsort()[: -_SEARCHED_SERIES - 1 : -1].tolist():
            if stands_out[row] and counts[row] > 1:
                of_series = slow[slow_rows == row]
                slowest = of_series.item(values[of_series].argmax())
                _note_trace(tally_of(slowest, level.item(row)), event(slowest), None)

    # The baseline is drawn evenly from a series' failures and its other requests.
    urgency = np.bincount(pairs, urgency, len(series))[pairs] * totals / pair_totals
    judged = totals * np.isfinite(levels[0])
    # An objective may pool a service's series. Its suspects then need a baseline from the healthy ones.
    claims = _service_claims(services, urgency, urgency) + _service_claims(services, urgency, judged)
    standing_out = np.bincount(services, standing_out)[services] > 0
    picks, weights = _draw(rows, judged, claims, standing_out, 0.45 * budget, rng)
    if stands_for is not None:
        weights *= stands_for[picks]
    for index, weight in zip(picks.tolist(), weights.tolist(), strict=True):
        _count(tally_of(index, ALL), event(index), weight, None)

    by_window: dict[int, dict[Series, bytes]] = {}
    for (window, row), of_row in tallies.items():
        evidence = by_window.setdefault(window, {})
        for tally in of_row.values():
            if len(tally.slowest) > 1:
                trim_traces(tally)
        blob, earlier = encode(list(of_row.values())), evidence.get(series[row])
        evidence[series[row]] = merge_evidence([earlier, blob]) if earlier else blob
    return by_window


def plan_draws(cuts: Sequence[Cuts], values: Floats, rows: Ints, windows: Ints) -> tuple[Ints, Ints]:
    """For each value of many windows, a number for the draw that covers it; and the budget that that needs.

    A draw takes far longer than a window does, so windows share one. A window in which slow requests jump may
    raise an alert alone, so it has its own.
    """
    distinct, places = renumber(windows)
    slow = np.bincount(places[values > _levels(cuts)[0][rows]], minlength=len(distinct))
    usual = np.convolve(slow, np.ones(_WINDOWS_A_DRAW))[: len(slow)] - slow
    usual /= _WINDOWS_A_DRAW
    jumps = slow > usual + 3 * np.sqrt(usual) + 1
    _, draws = np.unique(np.where(jumps, -1 - distinct, distinct // _WINDOWS_A_DRAW), return_inverse=True)
    budgets = (_DECODES_A_SLOW_REQUEST * np.bincount(draws, slow)).clip(LEAST_DECODES, _MOST_DECODES)
    budgets[draws[jumps]] = _MOST_DECODES
    return draws[places], budgets.astype(np.int64)


def _service_claims(services: Ints, urgency: Floats, parts: NDArray[Any]) -> Floats:
    """Each service claims as much as its worst series, and divides that in these parts.

    With a claim for each series, a service that fails on every route would crowd the others out.
    """
    worst = np.zeros(services.max() + 1)
    np.maximum.at(worst, services, urgency)
    claims: Floats = parts * (worst / np.bincount(services, parts).clip(1e-12))[services]
    return claims


def _pairs(series: Sequence[Series], failed: Bools) -> Ints:
    """For each series of failures the row of its other requests, if it has any. Else the row itself."""
    pairs = np.arange(len(series))
    if failed.any():
        failures = {series[row].without_error(): row for row in np.flatnonzero(failed).tolist()}
        for row in numbered(series).rows_of(failures).tolist():
            pairs[failures[series[row]]] = row
    return pairs


def _levels(cuts: Sequence[Cuts]) -> Floats:
    """Each series' highest few cuts, by level and then by row. Infinite where a series has no more."""
    if shared := shared_cuts(cuts):
        return np.array(shared[-MAX_CUTS:])[:, None].repeat(len(cuts), axis=1)
    numbers = {own: number for number, own in enumerate(dict.fromkeys(cuts))}
    table = np.full((min(max(map(len, numbers)), MAX_CUTS), len(numbers)), np.inf)
    for own, number in numbers.items():
        table[: len(own), number] = own[-MAX_CUTS:]
    return table[:, [numbers[own] for own in cuts]]


def _slow_requests(levels: Floats, values: Floats, rows: Ints) -> Iterator[Ints]:
    """The indexes of the values above each level, until there are none."""
    lowest = levels[0, 0] if levels[0].min() == levels[0].max() else levels[0].take(rows, mode="clip")
    slow = np.flatnonzero(values > lowest)
    for number, level in enumerate(levels):
        if number:
            slow = slow[values[slow] > level[rows[slow]]]
        if not len(slow):
            return
        yield slow


def _draw(
    rows: Ints, counts: Ints, urgency: Floats, stands_out: Bools, budget: float, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Positions in `rows`, and their weights. Most of the budget is spent only on series that stand out."""
    present = counts > 0
    if not present.any():
        return np.empty(0, np.int64), np.empty(0)
    even = present / present.sum()
    urgency = urgency / urgency.sum() if urgency.any() else np.zeros(len(even))
    claims = 0.15 * even + urgency * np.where(stands_out, 0.85, 0.15)
    budget *= claims.sum()
    chances = claims * (budget / claims.sum()) / np.maximum(counts, 1)
    whole = chances >= 1
    if whole.any() and (rest := claims[~whole].sum()):
        # Series that are taken whole leave some of their part to the others.
        chances[~whole] = (claims * (budget - counts[whole].sum()) / rest / np.maximum(counts, 1))[~whole]
        whole = chances >= 1
    candidates, rates = _candidates(rows, chances * present, rng)
    # Stratified sampling: lay the chances end to end, and pick at one random point in each unit of length.
    reach = np.where(whole, 0, chances / rates)[rows[candidates]].cumsum()
    points = np.arange(np.ceil(reach[-1]))
    points += rng.random(len(points))
    hit = candidates[reach.searchsorted(points[points < reach[-1]], "right")]
    picks, hits = np.unique(hit, return_counts=True)
    certain = candidates[whole[rows[candidates]]]
    weights = (hits / chances[rows[picks]]).round(2)
    return np.append(picks, certain), np.append(weights, np.ones(len(certain)))


def _candidates(rows: Ints, chances: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Thin a long batch before the draw. Gives positions, and the rate at which each series was kept."""
    rate = _CANDIDATES / len(rows)
    if rate > 0.5:
        return np.arange(len(rows)), np.ones(len(chances))
    candidates = rng.integers(len(rows), size=_CANDIDATES)
    if (spared := chances > rate).any():
        candidates = np.append(candidates[~spared[rows[candidates]]], np.flatnonzero(spared.take(rows)))
    return candidates, np.where(spared, 1, rate)


def _count(tally: EvidenceTally, event: Event, weight: float, key: float | None) -> None:
    tally.weight += weight
    tally.squares += weight * weight
    labels = tally.labels
    for name, value in islice(event.labels.items(), _MAX_LABELS):
        if value and name != ERROR:
            label = f"{name[:_MAX_TEXT]}{SEPARATOR}{value[:_MAX_TEXT]}"
            labels[label] = labels.get(label, 0) + weight
    if key is not None:
        _note_trace(tally, event, key)


def _note_trace(tally: EvidenceTally, event: Event, key: float | None) -> None:
    if event.trace_id:
        trace = float(event.latency_ms), event.trace_id[:_MAX_TEXT]
        tally.slowest.append(trace)
        if key is not None:
            tally.sampled.append((key, *trace))
