"""The steps of building a digest that touch every value, for all rows at once.

`native.digest_steps` has them compiled, with the same results. These need no Numba, so a service or a
short command can load them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Bools, Floats, Ints, offsets_of, ranges, run_starts, spans, spans_holding
from tailwatch.digest.memory_layout import MANTISSA_BITS, Columns, Heads, shared_cuts
from tailwatch.digest.shape import BANDS, Band, Cuts, Shape
from tailwatch.digest.sorting import Keys, sort_in_rows

# Neighbours overlap if the mean rises between them at less than this share of its rate on either side.
OVERLAP_SLOPE = 0.7
# They are joined only while they weigh at most this many times as much as the centroids on either side.
MOST_OVERLAP_WEIGHT = 3

# Comparing this many values with a cut takes as long as searching one row for it.
_VALUES_PER_SEARCH = 3000
_BETWEEN_ROWS = np.iinfo(np.uint64).max


class Centroids(NamedTuple):
    """In order within each row."""

    means: Floats
    mixed: Bools
    ranks: Ints  # The weight before each centroid, across all rows, and then the total.
    offsets: Ints  # The first centroid of each row, and then their number.

    @property
    def unweighted(self) -> bool:
        return bool(self.ranks[-1] == len(self.means))


class Steps:
    """Each may overwrite the centroids that it is given."""

    # A large merge goes a few rows at a time, so that its working arrays stay in the cache.
    chunk_centroids = 49_152

    def sort_values(self, values: Floats, rows: Ints, offsets: Ints) -> Floats:
        """By row and then by value, with 0.0 for -0.0."""
        if len(offsets) <= 2:
            return np.sort(np.abs(values))
        # The bits order as the values do, once the sign is shifted out.
        _, keys = sort_in_rows(values.view(np.uint64) << np.uint64(1), rows, len(offsets) - 1)
        return (keys >> 1).view(np.float64)

    def interleave(self, source: Columns, parts: Ints, part_offsets: Ints) -> tuple[Centroids, Ints]:
        """These parts' centroids in order, and their places in the source. `part_offsets` divides the rows.

        A pure centroid comes before a mixed one of the same mean.
        """
        sizes = source.sizes[parts]
        picks, offsets = ranges(source.offsets[parts], sizes), offsets_of(sizes)[part_offsets]
        keys: Keys = source.means.take(picks, mode="clip").view(np.uint64)
        keys <<= 1  # In place of the sign, which is never set.
        keys |= source.mixed.take(picks, mode="clip")
        row_count = len(offsets) - 1
        order, keys = sort_in_rows(keys, np.arange(row_count).repeat(spans(offsets)), row_count)
        places, mixed = picks.take(order, mode="clip"), (keys.astype(np.uint8) & 1).view(bool)
        ranks = offsets_of(source.weights.take(places, mode="clip"))
        return Centroids((keys >> 1).view(np.float64), mixed, ranks, offsets), places

    def add_up_equals(self, fine: Centroids) -> Centroids:
        starts = run_starts(fine.means, fine.offsets)
        starts[1:-1] |= fine.mixed[1:] != fine.mixed[:-1]
        if starts.all():
            return fine
        runs = starts.nonzero()[0]
        means, mixed = fine.means.take(runs[:-1], mode="clip"), fine.mixed.take(runs[:-1], mode="clip")
        return Centroids(means, mixed, fine.ranks.take(runs, mode="clip"), runs.searchsorted(fine.offsets))

    def join_neighbours(
        self, fine: Centroids, large: Ints, heads: Heads, cuts: Sequence[Cuts], shape: Shape, merging: bool
    ) -> Centroids:
        """In the rows that `large` lists, as far as the grid, the cuts, the bands and the scale allow."""
        sizes = spans(fine.offsets)
        if 2 * sizes[large].sum() < len(fine.means):  # The steps below would mostly pass over other rows.
            own = np.arange(len(large)), heads.take(large), [cuts[row] for row in large.tolist()]
            return _with_rows(fine, large, self.join_neighbours(_rows(fine, large), *own, shape, merging))
        is_small, gaps = np.ones(len(sizes), bool), _gaps(fine)
        is_small[large] = False
        fixed = np.concatenate([is_small.repeat(sizes), [True]])
        _mark_grid(fixed, fine, gaps, heads["grid_bits"])
        _mark_cuts(fixed, fine, large, cuts)
        counts = heads["count"][large]
        for band in BANDS:
            if len(rows := large[counts >= band.least_count]):
                _mark_band(fixed, fine, gaps, rows, heads["grid_bits"], band)
        edges = (fixed | _scale_edges(fine, gaps, large, shape)).nonzero()[0]
        fine = _join(fine, edges)
        if merging and (needless := _overlaps(fine) & ~fixed[edges]).any():
            return _join(fine, (~needless).nonzero()[0])
        return fine


NUMPY_STEPS = Steps()


def _rows(fine: Centroids, rows: Ints) -> Centroids:
    sizes = spans(fine.offsets)[rows]
    picks = ranges(fine.offsets[rows], sizes)
    ranks = offsets_of(fine.ranks[1:][picks] - fine.ranks[picks])
    return Centroids(fine.means[picks], fine.mixed[picks], ranks, offsets_of(sizes))


def _with_rows(fine: Centroids, rows: Ints, shorter: Centroids) -> Centroids:
    """Put shorter rows in the place of these. Overwrites `fine`."""
    sizes, starts, own_sizes = spans(fine.offsets), fine.offsets[rows], spans(shorter.offsets)
    shifts = fine.ranks[starts] - shorter.ranks[shorter.offsets[:-1]]
    places = ranges(starts, own_sizes)
    fine.means[places], fine.mixed[places] = shorter.means, shorter.mixed
    fine.ranks[places] = shorter.ranks[:-1] + shifts.repeat(own_sizes)
    sizes[rows] = own_sizes
    kept = ranges(fine.offsets[:-1], sizes)
    ranks = np.append(fine.ranks[kept], fine.ranks[-1])
    return Centroids(fine.means[kept], fine.mixed[kept], ranks, offsets_of(sizes))


def _gaps(fine: Centroids) -> Keys:
    """The bits that change at each place where a centroid could start. All of them do between rows.

    The higher the first of them, the coarser is the grid that has an edge there.
    """
    bits = fine.means.view(np.uint64) - 1  # Cells are closed above.
    gaps = np.empty(len(bits) + 1, np.uint64)
    np.bitwise_xor(bits[1:], bits[:-1], out=gaps[1:-1])
    gaps[fine.offsets] = _BETWEEN_ROWS
    return gaps


def _scale_edges(fine: Centroids, gaps: Keys, rows: Ints, shape: Shape) -> Bools:
    """Start a centroid within each unit of the scale, and set apart any one value that fills half a unit.

    It starts at the roundest value in the unit. Digests of like data then cut at the same values, and
    merging them does not smear their centroids into each other.
    """
    row_ranks = fine.ranks[fine.offsets]
    counts = spans(row_ranks)[rows].astype(np.float64)
    steps, qs, first_qs = shape.half_units(counts)
    counts, row_starts = counts.repeat(steps), row_ranks[rows].repeat(steps)
    below = qs.take(ranges(first_qs, steps), mode="clip") * counts
    at = row_starts + np.minimum(below, counts - 1).astype(np.int64)
    if not fine.unweighted:
        at = spans_holding(fine.ranks, at)

    units = np.concatenate([[0], at[1::2] + 1, [len(gaps)]])
    edges: Bools = gaps == np.maximum.reduceat(gaps, units[:-1]).repeat(spans(units))
    alone = at[steps.cumsum() - 1] + 1
    edges[ranges(alone, fine.offsets[rows + 1] - alone)] = True
    half_units = -below
    half_units[:-1] += below[1:]
    heavy = at[fine.ranks[1:][at] - fine.ranks[at] >= half_units]
    heavy = heavy[~fine.mixed[heavy]]
    edges[heavy] = edges[heavy + 1] = True
    return edges


def _overlaps(joined: Centroids) -> Bools:
    """The edges between two centroids that cover the same values.

    Merged digests often each have a centroid for one stretch of values, and an edge that falls among those
    leaves two with nearly equal means, which would mislead interpolation.
    """
    slopes = np.zeros(len(joined.means) + 1)
    slopes[1:-1] = (joined.means[1:] - joined.means[:-1]) / (joined.ranks[2:] - joined.ranks[:-2])
    slopes[joined.offsets] = 0
    overlaps = np.zeros(len(slopes), bool)
    overlaps[1:-1] = slopes[1:-1] < OVERLAP_SLOPE * np.minimum(slopes[:-2], slopes[2:])
    overlaps[1:-1] &= joined.mixed[:-1] & joined.mixed[1:]
    # Just past a cliff every edge looks so, and one centroid would swallow the rest, merge by merge.
    pair_weights = joined.ranks[3:-1] - joined.ranks[1:-3]
    beside_weights = joined.ranks[4:] - joined.ranks[:-4] - pair_weights
    overlaps[2:-2] &= pair_weights <= MOST_OVERLAP_WEIGHT * beside_weights
    return overlaps


def _mark_grid(edges: Bools, fine: Centroids, gaps: Keys, grid_bits: NDArray[np.uint8]) -> None:
    cells = _cell_width(grid_bits)
    edges[:-1] |= gaps[:-1] >= (cells[0] if cells.min() == cells.max() else cells.repeat(spans(fine.offsets)))


def _mark_band(
    edges: Bools, fine: Centroids, gaps: Keys, rows: Ints, grid_bits: NDArray[np.uint8], band: Band
) -> None:
    row_ranks = fine.ranks[fine.offsets]
    within = np.multiply.outer((band.low, band.high), spans(row_ranks)[rows]).astype(np.int64)
    starts, ends = fine.ranks.searchsorted(row_ranks[rows] + within, "right")
    at = ranges(starts, ends - starts)
    edges[at[gaps[at] >= _cell_width(grid_bits[rows] + band.extra_grid_bits).repeat(ends - starts)]] = True


def _cell_width(grid_bits: NDArray[np.uint8]) -> Keys:
    widths: Keys = np.uint64(1) << (MANTISSA_BITS - grid_bits)
    return widths


def _mark_cuts(edges: Bools, fine: Centroids, rows: Ints, cuts: Sequence[Cuts]) -> None:
    shared = shared_cuts(cuts)
    if shared is not None and len(rows) * _VALUES_PER_SEARCH > len(fine.means):
        for cut in shared:
            above = fine.means > cut
            edges[1:-1] |= above[1:] != above[:-1]
        return
    starts, ends = fine.offsets[rows].tolist(), fine.offsets[rows + 1].tolist()
    for row, start, end in zip(rows.tolist(), starts, ends, strict=True):
        for cut in cuts[row]:
            edges[start + fine.means[start:end].searchsorted(cut, "right")] = True


def _join(fine: Centroids, edges: Ints) -> Centroids:
    """One centroid from each edge to the next. One that is joined with no other stays just as it is."""
    ranks, sizes = fine.ranks.take(edges, mode="clip"), spans(edges)
    with np.errstate(over="ignore"):
        masses = fine.means if fine.unweighted else fine.means * spans(fine.ranks)
    sums = np.bincount(np.arange(len(sizes)).repeat(sizes), masses)
    # Six digits are ample for the mean of several values, and are stored in half the space.
    rounded = (((sums / spans(ranks)).view(np.int64) + (1 << 31)) >> 32 << 32).view(np.float64)
    # Rounding must not carry a mean out of its cell.
    least, most = (fine.means.take(places, mode="clip") for places in (edges[:-1], edges[1:] - 1))
    mixed = fine.mixed.take(edges[:-1], mode="clip") | (sizes > 1)
    means = np.minimum(np.maximum(rounded, least), most)
    return Centroids(means, mixed, ranks, edges.searchsorted(fine.offsets))
