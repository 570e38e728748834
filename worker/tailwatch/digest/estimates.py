"""Answers from centroids: estimates, and the bounds that the truth must lie within."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Bools, Floats, Ints, offsets_of, spans
from tailwatch.digest.memory_layout import MANTISSA_BITS, Columns, cut_keys, grid_cells, row_keys, take
from tailwatch.digest.shape import P9999_BAND, rank

# A centroid is taken to reach at most this many times further on one side of its mean than on the other.
# Anything more lopsided is a cliff, and interpolating across it would invent values.
# It is also the most at which the parabola that interpolates it never falls.
MAX_SKEW = 2
# The neighbours of a centroid this light say little about how far apart its own values lie.
LIGHT_WEIGHT = 8
# Merging shifts a mean a little by chance. One that leans by less than this share of its width is no curve.
LEAST_LEAN = 0.125
TAIL_FROM = 0.997


def quantiles(columns: Columns, qs: Sequence[float]) -> Floats:
    counts = columns.heads["count"]
    ranks = np.array([rank(q, counts) for q in qs], np.int64).reshape(len(qs), len(columns)).T
    rows = np.arange(len(columns)).repeat(len(qs))
    return values_at(columns, rows, ranks.ravel()).reshape(ranks.shape)


def values_at(columns: Columns, rows: Ints, ranks: Ints) -> Floats:
    """Estimate the value at each rank, counted from 1, of each row."""
    offsets, before = columns.offsets, offsets_of(columns.weights)
    positions = before[offsets[rows]] + ranks
    at = before.searchsorted(positions) - 1
    estimates = columns.means[at]
    if len(mixed := columns.mixed[at].nonzero()[0]):
        own_rows, at, mean = rows[mixed], at[mixed], estimates[mixed]
        low, high = _reach(columns, own_rows, at, offsets)
        low, high = _narrow_in_band(columns, own_rows, at, before[at] - before[offsets[own_rows]], low, high)
        across = (positions[mixed] - before[at] - 0.5) / columns.weights[at]
        # In the tail, a mean leans because of a cliff or a timeout beside it, and that is no curve.
        in_body = ranks[mixed] < TAIL_FROM * columns.heads["count"][own_rows]
        may_curve = in_body & (columns.weights[at] > LIGHT_WEIGHT)
        estimates[mixed] = _interpolate(low, mean, high, across, may_curve)
    return _exact_at_ends(columns, rows, ranks, estimates)


def quantile_bounds(columns: Columns, q: float) -> tuple[Floats, Floats]:
    """The quantile if every mixed centroid in its cell lay at the bottom of the cell, and if at the top."""
    heads, rows = columns.heads, np.arange(len(columns))
    ranks = rank(q, heads["count"])
    before, pure_before = offsets_of(columns.weights), offsets_of(columns.weights * ~columns.mixed)
    positions = before[columns.offsets[:-1]] + ranks
    bottom, top = _cell_edges(columns, rows, columns.means[before.searchsorted(positions) - 1])
    first, end = _centroids_between(columns, bottom, top)

    def pure_value(pure_positions: Ints, edge: Floats) -> Floats:
        inside = (pure_positions > pure_before[first]) & (pure_positions <= pure_before[end])
        return np.where(
            inside, columns.means.take(pure_before.searchsorted(pure_positions) - 1, mode="clip"), edge
        )

    low = pure_value(pure_before[end] - (before[end] - positions), bottom)
    high = pure_value(pure_before[first] + (positions - before[first]), top)
    low, high = np.where(heads["guaranteed"], (low, high), (heads["min"], heads["max"]))
    return _exact_at_ends(columns, rows, ranks, low), _exact_at_ends(columns, rows, ranks, high)


def count_above(columns: Columns, threshold: float | Floats) -> tuple[Ints, Ints]:
    heads, sizes = columns.heads, columns.sizes
    thresholds = np.zeros(len(columns)) + threshold
    if np.isnan(thresholds).any():
        raise ValueError("a threshold must be a number, not NaN")
    if len(reaching := (heads["max"] > thresholds).nonzero()[0]) < len(columns):
        bounds = np.zeros((2, len(columns)), np.int64)
        if len(reaching):
            bounds[:, reaching] = count_above(take(columns, reaching), thresholds[reaching])
        return bounds[0], bounds[1]
    offsets = columns.offsets
    above = np.add.reduceat(columns.weights * (columns.means > thresholds.repeat(sizes)), offsets[:-1])
    if isinstance(threshold, float | int) and threshold in (columns.shared_cuts or ()):
        return above, above
    bottom, top = _cell_edges(
        columns, np.arange(len(columns)), np.clip(thresholds, heads["min"], heads["max"])
    )
    in_doubt = (heads["min"] <= thresholds) & (thresholds < top)
    if not in_doubt.any():
        return above, above
    # Only the mixed centroids in the threshold's own cell can have values on both sides of it.
    mixed = np.flatnonzero(columns.mixed)
    rows, means = np.arange(len(columns)).repeat(spans(mixed.searchsorted(offsets))), columns.means[mixed]
    inside = in_doubt[rows] & (means >= bottom[rows]) & (means <= top[rows])
    rows, doubts = rows[inside], np.zeros((2, len(columns)), np.int64)
    np.add.at(
        doubts, ((means[inside] > thresholds[rows]).view(np.uint8), rows), columns.weights[mixed[inside]]
    )
    at_least, at_most = above - doubts[1], above + doubts[0]
    return np.maximum(at_least, in_doubt), np.minimum(at_most, heads["count"] - in_doubt)


def counts_over_cuts(columns: Columns) -> Ints:
    cuts = cut_keys(columns)
    high = np.flatnonzero(columns.means > cuts.imag.min(initial=np.inf))
    keys = row_keys(columns.offsets.searchsorted(high, "right") - 1, columns.means[high])
    before = offsets_of(columns.weights[high])
    counts: Ints = (
        before[keys.real.searchsorted(cuts.real, "right")] - before[keys.searchsorted(cuts, "right")]
    )
    return counts


def _interpolate(low: Floats, mean: Floats, high: Floats, across: Floats, may_curve: Bools) -> Floats:
    """From `low` to `high` as `across` goes from 0 to 1.

    Straight through the mean, or, where values clearly thin out, on the parabola whose average is the mean.
    """
    width, lean, side = high - low, (mean - low) - (high - mean), 2 * across - 1
    straight = mean + side * np.where(side < 0, mean - low, high - mean)
    with np.errstate(over="ignore"):
        curved = low + across * (width + 3 * (1 - across) * lean)
    is_curved = may_curve & (np.abs(lean) > LEAST_LEAN * width)
    values: Floats = np.minimum(np.maximum(np.where(is_curved, curved, straight), low), high)
    return values


def _reach(columns: Columns, rows: Ints, at: Ints, offsets: Ints) -> tuple[Floats, Floats]:
    """Estimate the least and the greatest value of some mixed centroids. Neighbours' never overlap."""
    heads, mean = columns.heads, columns.means[at]
    low = np.where(at == offsets[rows], heads["min"][rows], _border(columns, np.maximum(at - 1, 0), at))
    following = np.minimum(at + 1, len(columns.means) - 1)
    high = np.where(at + 1 == offsets[rows + 1], heads["max"][rows], _border(columns, at, following))
    bottom, top = _cell_edges(columns, rows, mean)
    guaranteed = heads["guaranteed"][rows]
    low, high = np.where(guaranteed, (np.maximum(low, bottom), np.minimum(high, top)), (low, high))
    return _balanced(low, mean, high)


def _narrow_in_band(
    columns: Columns, rows: Ints, at: Ints, weight_before: Ints, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Around p99.99, a few values share a centroid only if they share a cell of the band's fine grid."""
    band, heads = P9999_BAND, columns.heads
    counts = heads["count"][rows]
    inside = (band.low * counts < weight_before) & (weight_before < band.high * counts)
    inside &= (counts >= band.least_count) & (columns.weights[at] <= LIGHT_WEIGHT) & heads["guaranteed"][rows]
    if not inside.any():
        return low, high
    bottom, top = _grid_edges(columns.means[at], heads["grid_bits"][rows] + band.extra_grid_bits)
    mean = columns.means[at]
    narrow = _balanced(np.maximum(low, bottom), mean, np.minimum(high, top))
    return np.where(inside, narrow[0], low), np.where(inside, narrow[1], high)


def _balanced(low: Floats, mean: Floats, high: Floats) -> tuple[Floats, Floats]:
    with np.errstate(over="ignore"):
        limit = MAX_SKEW * np.minimum(mean - low, high - mean)
        return np.maximum(low, mean - limit), np.minimum(high, mean + limit)


def _border(columns: Columns, left: Ints, right: Ints) -> Floats:
    """Interpolate the value where two centroids meet. A pure one has its value right up to the border."""
    left_width, right_width = (np.where(columns.mixed[at], columns.weights[at], 1) for at in (left, right))
    low, high = columns.means[left], columns.means[right]
    border: Floats = np.minimum(low + (high - low) * (left_width / (left_width + right_width)), high)
    return border


def _grid_edges(values: Floats, grid_bits: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    cells, shifts = grid_cells(values, grid_bits), MANTISSA_BITS - grid_bits
    return np.maximum((cells << shifts) + 1, 0).view(np.float64), ((cells + 1) << shifts).view(np.float64)


def _cell_edges(columns: Columns, rows: Ints, values: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest value that a row can hold in the same cell as each of these."""
    heads = columns.heads
    bottom, top = _grid_edges(values, heads["grid_bits"][rows])
    if any(columns.cuts):
        cuts = cut_keys(columns)
        at = cuts.searchsorted(row_keys(rows, values))
        below, above = cuts.take(at - 1, mode="clip"), cuts.take(at, mode="clip")
        has_below = (below.real == rows) & (below.imag < values)
        np.maximum(bottom, np.nextafter(below.imag, values), out=bottom, where=has_below)
        np.minimum(top, above.imag, out=top, where=(above.real == rows) & (above.imag >= values))
    return np.maximum(bottom, heads["min"][rows]), np.minimum(top, heads["max"][rows])


def _centroids_between(columns: Columns, lows: Floats, highs: Floats) -> tuple[Ints, Ints]:
    """In each row, the first centroid whose mean is at least `low`, and the first above `high`."""
    rows = np.arange(len(columns))
    keys = row_keys(rows.repeat(columns.sizes), columns.means)
    return keys.searchsorted(row_keys(rows, lows)), keys.searchsorted(row_keys(rows, highs), "right")


def _exact_at_ends(columns: Columns, rows: Ints, ranks: Ints, values: NDArray[Any]) -> Floats:
    heads = columns.heads
    values = np.where(ranks == heads["count"][rows], heads["max"][rows], values)
    return np.where(ranks == 1, heads["min"][rows], values)
