"""Building and merging digests: sort, decide where centroids start, and add up, for all rows at once."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Bools, Floats, Ints, offsets_of, ranges, spans
from tailwatch.digest.columns import (
    MANTISSA_BITS,
    MAX_CENTROIDS,
    Columns,
    Heads,
    concatenate,
    new_heads,
    take,
)
from tailwatch.digest.shape import BANDS, Band, Cuts, Shape
from tailwatch.digest.sorting import Keys, sort_in_rows

# A large merge goes a few rows at a time, so that its working arrays stay in the cache.
BLOCK_CENTROIDS = 32_768
# Compressing saves next to nothing below this many centroids for each unit of compression.
UNCOMPRESSED_SIZE = 4
# Neighbours overlap if the mean rises between them at less than this share of its rate on either side.
OVERLAP_SLOPE = 0.7

_BETWEEN_ROWS = np.iinfo(np.uint64).max


class _Sorted(NamedTuple):
    """Centroids still to be joined, in order within each row."""

    means: Floats
    mixed: Bools
    ranks: Ints  # The weight before each centroid, across all rows, and then the total.
    offsets: Ints  # The first centroid of each row, and then their number.

    @property
    def unweighted(self) -> bool:
        return bool(self.ranks[-1] == len(self.means))


def from_values(values: Floats, rows: Ints, shape: Shape, cuts: Sequence[Cuts]) -> Columns:
    heads = new_heads(shape, cuts)
    if len(heads) == 1 and len(values):
        heads["count"] = len(values)
        values = np.abs(values)  # -0.0 has no cell.
        values.sort()
    else:
        heads["count"] = _row_sizes(rows, len(heads))
        _, keys = sort_in_rows(np.left_shift(values.view(np.uint64), 1), rows, len(heads))
        values = np.right_shift(keys, 1, out=keys).view(np.float64)
    offsets = offsets_of(heads["count"])
    heads["sum"] = _sums(values, offsets[:-1])
    heads["min"], heads["max"] = values[offsets[:-1]], values[offsets[1:] - 1]

    runs = _runs(values, offsets)
    distinct = values if len(runs) > len(values) else values[runs[:-1]]
    fine = _Sorted(distinct, np.zeros(len(distinct), bool), runs, runs.searchsorted(offsets))
    return _compress(heads, cuts, fine, shape, merging=False)


def merge(source: Columns, targets: Ints, row_count: int, shape: Shape) -> Columns:
    """Merge row i of the source into row targets[i]. Any order of the source's rows gives the same bytes."""
    if len(source.means) <= BLOCK_CENTROIDS or row_count == 1:
        return _merge_block(source, targets, row_count, shape)
    part_offsets, by_target = offsets_of(_row_sizes(targets, row_count)), targets.argsort()
    blocks = offsets_of(source.sizes[by_target])[part_offsets[:-1]] // BLOCK_CENTROIDS
    merged = []
    for first, end in pairwise(_runs(blocks, np.array([0, row_count])).tolist()):
        parts = by_target[part_offsets[first] : part_offsets[end]]
        merged.append(_merge_block(take(source, parts), targets[parts] - first, end - first, shape))
    return concatenate(merged)


def _merge_block(source: Columns, targets: Ints, row_count: int, shape: Shape) -> Columns:
    firsts = offsets_of(_row_sizes(targets, row_count))[:-1]
    cuts = _common_cuts(source.cuts, targets, row_count)
    heads = new_heads(shape, cuts)
    # Floating-point addition depends on the order, so the sums are sorted too.
    parts = source.heads.take(np.lexsort((source.heads["sum"], targets)))
    heads["count"] = np.add.reduceat(parts["count"], firsts)
    heads["sum"] = _sums(parts["sum"], firsts)
    heads["min"] = np.minimum.reduceat(parts["min"], firsts)
    heads["max"] = np.maximum.reduceat(parts["max"], firsts)
    heads["guaranteed"] = np.logical_and.reduceat(parts["guaranteed"], firsts)
    # Grids nest, so the coarsest one holds for every part.
    heads["grid_bits"] = np.minimum(np.minimum.reduceat(parts["grid_bits"], firsts), shape.grid_bits)
    offsets = offsets_of(np.add.reduceat(parts["centroid_count"], firsts, dtype=np.int64))

    # Dropping the sign leaves a bit to tell a mixed centroid from a pure one of the same mean.
    keys: Keys = np.left_shift(source.means.view(np.uint64), 1)
    keys |= source.mixed
    order, keys = sort_in_rows(keys, targets.repeat(source.sizes), row_count)
    runs = _runs(keys, offsets)
    keys, ranks = keys[runs[:-1]], offsets_of(source.weights[order])[runs]
    fine = _Sorted((keys >> 1).view(np.float64), (keys & 1).astype(bool), ranks, runs.searchsorted(offsets))
    return _compress(heads, cuts, fine, shape, merging=True)


def _compress(heads: Heads, cuts: Sequence[Cuts], fine: _Sorted, shape: Shape, merging: bool) -> Columns:
    sizes = spans(fine.offsets)
    small = sizes <= UNCOMPRESSED_SIZE * shape.compression
    if not small.all():
        large = (~small).nonzero()[0]
        gaps = _gaps(fine)
        fixed = np.concatenate([small.repeat(sizes), [True]])
        _mark_grid(fixed, fine, gaps, heads["grid_bits"])
        for band in BANDS:
            if len(rows := large[heads["count"][large] >= band.least_count]):
                _mark_band(fixed, fine, gaps, rows, heads["grid_bits"][rows], band)
        _mark_cuts(fixed, fine, large, cuts)
        edges = (fixed | _scale_edges(fine, gaps, large, shape)).nonzero()[0]
        fine = _join(fine, edges)
        if merging and (needless := _overlaps(fine) & ~fixed[edges]).any():
            fine = _join(fine, (~needless).nonzero()[0])
        sizes = spans(fine.offsets)

    oversized = sizes > MAX_CENTROIDS
    if not oversized.any():
        heads["centroid_count"] = sizes
        return Columns(heads, cuts, fine.means, spans(fine.ranks), fine.mixed)
    if (coarsened := oversized & (heads["grid_bits"] > 0)).any():
        heads["grid_bits"][coarsened] -= 1
        return _compress(heads, cuts, fine, shape, merging)
    return _compress(heads, cuts, fine, replace(shape, compression=shape.compression / 2), merging)


def _gaps(fine: _Sorted) -> Keys:
    """The bits that change at each place where a centroid could start. All of them do between rows.

    The higher the first of them, the coarser is the grid that has an edge there.
    """
    bits = fine.means.view(np.uint64) - 1  # Cells are closed above.
    gaps = np.empty(len(bits) + 1, np.uint64)
    np.bitwise_xor(bits[1:], bits[:-1], out=gaps[1:-1])
    gaps[fine.offsets] = _BETWEEN_ROWS
    return gaps


def _scale_edges(fine: _Sorted, gaps: Keys, rows: Ints, shape: Shape) -> Bools:
    """Start a centroid within each unit of the scale, and set apart any one value that fills half a unit.

    It starts at the roundest value in the unit. Digests of like data then cut at the same values, and
    merging them does not smear their centroids into each other.
    """
    row_ranks = fine.ranks[fine.offsets]
    counts = spans(row_ranks)[rows].astype(np.float64)
    steps = 2 * np.ceil(shape.k_range(counts)).astype(np.int64) + 2  # Half units, in pairs.
    counts, row_starts = counts.repeat(steps), row_ranks[rows].repeat(steps)
    below = shape.q_at(ranges(0, steps) / 2, counts) * counts
    at = row_starts + np.minimum(below, counts - 1).astype(np.int64)
    if not fine.unweighted:
        at = fine.ranks.searchsorted(at, "right") - 1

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


def _overlaps(joined: _Sorted) -> Bools:
    """The edges that have only sorted the like centroids of several digests by chance.

    Both sides of such an edge span the same values, and their close means would mislead interpolation.
    """
    slopes = np.zeros(len(joined.means) + 1)
    slopes[1:-1] = (joined.means[1:] - joined.means[:-1]) / (joined.ranks[2:] - joined.ranks[:-2])
    slopes[joined.offsets] = 0
    overlaps = np.zeros(len(slopes), bool)
    overlaps[1:-1] = slopes[1:-1] < OVERLAP_SLOPE * np.minimum(slopes[:-2], slopes[2:])
    overlaps[1:-1] &= joined.mixed[:-1] & joined.mixed[1:]
    return overlaps


def _mark_grid(edges: Bools, fine: _Sorted, gaps: Keys, grid_bits: NDArray[np.uint8]) -> None:
    cells = _cell_width(grid_bits)
    edges[:-1] |= gaps[:-1] >= (cells[0] if cells.min() == cells.max() else cells.repeat(spans(fine.offsets)))


def _mark_band(
    edges: Bools, fine: _Sorted, gaps: Keys, rows: Ints, grid_bits: NDArray[np.uint8], band: Band
) -> None:
    row_ranks = fine.ranks[fine.offsets]
    within = np.multiply.outer((band.low, band.high), spans(row_ranks)[rows]).astype(np.int64)
    starts, ends = fine.ranks.searchsorted(row_ranks[rows] + within, "right")
    at = ranges(starts, ends - starts)
    edges[at[gaps[at] >= _cell_width(grid_bits + band.extra_grid_bits).repeat(ends - starts)]] = True


def _cell_width(grid_bits: NDArray[np.uint8]) -> Keys:
    widths: Keys = np.uint64(1) << (MANTISSA_BITS - grid_bits)
    return widths


def _mark_cuts(edges: Bools, fine: _Sorted, rows: Ints, cuts: Sequence[Cuts]) -> None:
    starts, ends = fine.offsets[rows].tolist(), fine.offsets[rows + 1].tolist()
    for row, start, end in zip(rows.tolist(), starts, ends, strict=True):
        for cut in cuts[row]:
            edges[start + fine.means[start:end].searchsorted(cut, "right")] = True


def _join(fine: _Sorted, edges: Ints) -> _Sorted:
    firsts, lasts, ranks = edges[:-1], edges[1:] - 1, fine.ranks[edges]
    with np.errstate(over="ignore"):
        sums = np.add.reduceat(fine.means if fine.unweighted else fine.means * spans(fine.ranks), firsts)
    # Six digits are ample for the mean of several values, and are stored in half the space.
    means = (((sums / spans(ranks)).view(np.int64) + (1 << 31)) >> 32 << 32).view(np.float64)
    # Rounding must not carry a mean out of its cell, nor move a pure centroid at all.
    clamped = np.minimum(np.maximum(means, fine.means[firsts]), fine.means[lasts])
    return _Sorted(clamped, (firsts != lasts) | fine.mixed[firsts], ranks, edges.searchsorted(fine.offsets))


def _common_cuts(cuts: Sequence[Cuts], targets: Ints, row_count: int) -> list[Cuts]:
    if not cuts or cuts.count(cuts[0]) == len(cuts):
        return list(cuts[:1]) * row_count
    common: dict[int, Cuts] = {}
    for target, offered in zip(targets.tolist(), cuts, strict=True):
        if common.setdefault(target, offered) != offered:
            common[target] = tuple(sorted(set(common[target]).intersection(offered)))
    return [common[row] for row in range(row_count)]


def _row_sizes(rows: Ints, row_count: int) -> Ints:
    sizes = np.bincount(rows, minlength=row_count)
    if len(sizes) != row_count or not sizes.all():
        raise ValueError(f"each of the {row_count} rows, and no other, must be given something")
    return sizes


def _runs(keys: NDArray[Any], offsets: Ints) -> Ints:
    """Where each run of equal keys within a row starts, and then where the last one ends."""
    starts = np.empty(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:-1])
    starts[offsets] = True
    return starts.nonzero()[0]


def _sums(values: Floats, firsts: Ints) -> Floats:
    """A sum that overflows stops at the largest float, since JSON has no infinity."""
    with np.errstate(over="ignore"):
        sums: Floats = np.minimum(np.add.reduceat(values, firsts), sys.float_info.max)
    return sums
