"""Building and merging digests: sort, decide where centroids start, and add up, for all rows at once."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.columns import (
    MAX_CENTROIDS,
    Columns,
    cut_keys,
    grid_cells,
    new_heads,
    offsets_of,
    row_keys,
)
from tailwatch.digest.shape import Bools, Cuts, Floats, Ints, Shape

# A value that is repeated over this much of the scale stays apart, and is answered exactly.
HEAVY_SPAN = 0.5
# Compressing saves next to nothing below this many centroids for each unit of compression.
UNCOMPRESSED_SIZE = 4


def from_values(values: Floats, rows: NDArray[Any], shape: Shape, cuts: Sequence[Cuts]) -> Columns:
    heads = new_heads(shape, cuts)
    heads["count"] = counts = _rows_filled(np.bincount(rows, minlength=len(heads)), len(heads))
    offsets = offsets_of(counts)
    values = values[_order_by_row(rows, len(heads))] if len(heads) > 1 else values.copy()
    values += 0.0  # Turns -0.0 into 0.0, whose bits are in order.
    for start, end in pairwise(offsets.tolist()):
        values[start:end].sort()
    with np.errstate(over="ignore"):
        heads["sum"] = np.minimum(np.add.reduceat(values, offsets[:-1]), sys.float_info.max)
    heads["min"], heads["max"] = values[offsets[:-1]], values[offsets[1:] - 1]

    runs = _runs(values, offsets)
    heads["centroid_count"] = _spans(runs.searchsorted(offsets))
    distinct = values[runs[:-1]]
    return _compress(Columns(heads, cuts, distinct, _spans(runs), np.zeros(len(distinct), bool)), shape)


def merge(source: Columns, targets: Ints, row_count: int, shape: Shape) -> Columns:
    """Merge row i of the source into row targets[i]. Any order of the source's rows gives the same bytes."""
    firsts = offsets_of(_rows_filled(np.bincount(targets, minlength=row_count), row_count))[:-1]
    cuts = _common_cuts(source.cuts, targets, row_count)
    heads = new_heads(shape, cuts)
    by_sum = source.heads["sum"].argsort()  # Floating-point addition depends on the order.
    parts = source.heads.take(by_sum[_order_by_row(targets[by_sum], row_count)])
    heads["count"] = np.add.reduceat(parts["count"], firsts)
    with np.errstate(over="ignore"):
        heads["sum"] = np.minimum(np.add.reduceat(parts["sum"], firsts), sys.float_info.max)
    heads["min"] = np.minimum.reduceat(parts["min"], firsts)
    heads["max"] = np.maximum.reduceat(parts["max"], firsts)
    heads["guaranteed"] = np.logical_and.reduceat(parts["guaranteed"], firsts)
    # Grids nest, so the coarsest one holds for every part.
    heads["grid_bits"] = np.minimum(np.minimum.reduceat(parts["grid_bits"], firsts), shape.grid_bits)
    offsets = offsets_of(np.add.reduceat(parts["centroid_count"], firsts, dtype=np.int64))

    # The sign bit is free, which leaves room to tell a mixed centroid from a pure one of the same mean.
    keys = source.means.view(np.uint64) << 1
    keys |= source.mixed
    order = keys.argsort()
    if row_count > 1:
        order = order[_order_by_row(_narrow(targets, row_count).repeat(source.sizes)[order], row_count)]
    runs = _runs(keys[order], offsets)
    heads["centroid_count"] = _spans(runs.searchsorted(offsets))
    weights = _spans(offsets_of(source.weights[order])[runs])
    picks = order[runs[:-1]]
    return _compress(Columns(heads, cuts, source.means[picks], weights, source.mixed[picks]), shape)


def _compress(fine: Columns, shape: Shape) -> Columns:
    """Join neighbouring centroids. Takes over the heads of `fine`."""
    sizes = fine.sizes
    if sizes.max(initial=0) <= UNCOMPRESSED_SIZE * shape.compression:
        return fine
    offsets, ranks = offsets_of(sizes), offsets_of(fine.weights)
    edges = _centroid_edges(fine, shape, offsets, ranks).nonzero()[0]
    firsts, lasts = edges[:-1], edges[1:] - 1
    weights = _spans(ranks[edges])
    with np.errstate(over="ignore"):
        means = np.add.reduceat(fine.means * fine.weights, firsts) / weights
    # Rounding must not carry a mean out of its cell, nor move a pure centroid at all.
    means = np.minimum(np.maximum(means, fine.means[firsts]), fine.means[lasts])
    fine.heads["centroid_count"] = sizes = _spans(edges.searchsorted(offsets))
    coarse = Columns(fine.heads, fine.cuts, means, weights, (firsts != lasts) | fine.mixed[firsts])

    oversized = sizes > MAX_CENTROIDS
    if not oversized.any():
        return coarse
    grid_bits = coarse.heads["grid_bits"]
    if grid_bits[oversized].any():
        grid_bits[oversized & (grid_bits > 0)] -= 1
        return _compress(coarse, shape)
    return _compress(coarse, replace(shape, compression=shape.compression / 2))


def _centroid_edges(fine: Columns, shape: Shape, offsets: Ints, ranks: Ints) -> Bools:
    """Whether a new centroid starts at each of the given ones, and True for the end."""
    sizes = _spans(offsets)
    edges = np.ones(len(fine.means) + 1, bool)
    between = edges[1:-1]

    counts = _each(fine.heads["count"].astype(np.float64), sizes)
    k_after = shape.k((_each(ranks[offsets[1:]], sizes) - ranks[1:]) / counts, counts)
    k_span = k_after.copy()
    k_span[1:] -= k_after[:-1]
    k_span[offsets[:-1]] = k_after[offsets[:-1]]
    heavy = (k_span >= HEAVY_SPAN) & ~fine.mixed
    k_span *= 0.5
    k_after -= k_span
    units = np.floor(k_after, out=k_after)
    np.not_equal(units[1:], units[:-1], out=between)
    between |= heavy[1:]
    between |= heavy[:-1]

    cells = grid_cells(fine.means, _each(fine.heads["grid_bits"], sizes))
    between |= cells[1:] != cells[:-1]
    if fine.heads["cut_count"].any():
        keys = row_keys(_each(np.arange(len(fine)), sizes), fine.means)
        edges[keys.searchsorted(cut_keys(fine.heads, fine.cuts), "right")] = True
    edges[offsets] = True
    edges[:-1] |= (sizes <= UNCOMPRESSED_SIZE * shape.compression).repeat(sizes)
    return edges


def _common_cuts(cuts: Sequence[Cuts], targets: Ints, row_count: int) -> list[Cuts]:
    if not cuts or cuts.count(cuts[0]) == len(cuts):
        return list(cuts[:1]) * row_count
    common: dict[int, Cuts] = {}
    for target, offered in zip(targets.tolist(), cuts, strict=True):
        if common.setdefault(target, offered) != offered:
            common[target] = tuple(sorted(set(common[target]).intersection(offered)))
    return [common[row] for row in range(row_count)]


def _rows_filled(counts: Ints, row_count: int) -> Ints:
    if len(counts) != row_count or not counts.all():
        raise ValueError(f"each of the {row_count} rows, and no other, must be given something")
    return counts


def _runs(keys: NDArray[Any], offsets: Ints) -> Ints:
    """Where each run of equal keys within a row starts, and then where the last one ends."""
    starts = np.empty(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:-1])
    starts[offsets] = True
    return starts.nonzero()[0]


def _order_by_row(rows: NDArray[Any], row_count: int) -> Ints:
    return _narrow(rows, row_count).argsort(kind="stable")


def _narrow(rows: NDArray[Any], row_count: int) -> NDArray[Any]:
    """NumPy's stable sort is a radix sort on integers of up to 16 bits."""
    return rows.astype(np.min_scalar_type(row_count), copy=False)


def _spans(offsets: Ints) -> Ints:
    return offsets[1:] - offsets[:-1]


def _each(row_values: NDArray[Any], sizes: Ints) -> NDArray[Any]:
    """A value for each centroid from one for each row. A lone row's is left to broadcasting."""
    return row_values if len(sizes) == 1 else row_values.repeat(sizes)
