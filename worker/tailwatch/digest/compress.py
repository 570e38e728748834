"""Building and merging digests: sort, decide where centroids start, and add up, for all rows at once."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tailwatch.digest.arrays import Floats, Ints, offsets_of, run_starts, spans
from tailwatch.digest.memory_layout import MAX_CENTROIDS, SAMPLED_VERSION, Columns, Heads, new_heads
from tailwatch.digest.shape import Cuts, Shape
from tailwatch.digest.sorting import sort_in_rows
from tailwatch.digest.steps import NUMPY_STEPS, Centroids, Steps

# Compressing saves next to nothing below this many centroids for each unit of compression.
UNCOMPRESSED_SIZE = 4


def from_values(
    values: Floats, rows: Ints, shape: Shape, cuts: Sequence[Cuts], steps: Steps = NUMPY_STEPS
) -> Columns:
    heads = new_heads(shape, cuts)
    sizes = np.array([len(values)]) if len(heads) == 1 and len(values) else _row_sizes(rows, len(heads))
    values = steps.sort_values(values, rows, offsets := offsets_of(sizes))
    heads["count"], heads["sum"] = sizes, _sums(values, offsets[:-1])
    heads["min"], heads["max"] = values[offsets[:-1]], values[offsets[1:] - 1]
    fine = Centroids(values, np.zeros(len(values), bool), np.arange(len(values) + 1), offsets)
    return _columns(heads, cuts, [_compress(fine, heads, cuts, shape, steps, merging=False)])


def from_sampled(
    values: Floats, weights: Ints, rows: Ints, shape: Shape, cuts: Sequence[Cuts], steps: Steps
) -> Columns:
    """Each value is one observation, and stands for as many as its weight says."""
    heads, sizes = new_heads(shape, cuts), _row_sizes(rows, len(cuts))
    order, keys = sort_in_rows(values.view(np.uint64) << np.uint64(1), rows, len(cuts))
    values, weights, offsets = (keys >> 1).view(np.float64), weights.take(order), offsets_of(sizes)
    ranks = offsets_of(weights)
    with np.errstate(over="ignore"):
        heads["count"], heads["sum"] = spans(ranks[offsets]), _sums(values * weights, offsets[:-1])
    heads["min"], heads["max"] = values[offsets[:-1]], values[offsets[1:] - 1]
    heads["version"][heads["count"] > sizes] = SAMPLED_VERSION
    fine = Centroids(values, np.zeros(len(values), bool), ranks.copy(), offsets)
    joined = _compress(fine, heads, cuts, shape, steps, merging=False)
    edges = ranks.searchsorted(joined.ranks)
    samples = np.stack([spans(edges), np.add.reduceat(weights * weights, edges[:-1])], axis=1)
    return _columns(heads, cuts, [joined], [samples])


def merge(
    source: Columns, targets: Ints, row_count: int, shape: Shape, steps: Steps = NUMPY_STEPS
) -> Columns:
    """Merge row i of the source into row targets[i]. Any order of the source's rows gives the same bytes."""
    part_offsets = offsets_of(_row_sizes(targets, row_count))
    # Floating-point addition depends on the order, so each row's parts go in the order of their sums.
    sums = np.ascontiguousarray(source.heads["sum"]).view(np.uint64)
    parts = sort_in_rows(sums, targets, row_count)[0] if row_count > 1 else sums.argsort()
    cuts = _common_cuts(source, targets, row_count)
    heads = _merged_heads(source.heads.take(parts), part_offsets[:-1], shape, cuts)

    offsets, chunk_edges = offsets_of(source.sizes[parts])[part_offsets], [0, row_count]
    if len(source.means) > steps.chunk_centroids:
        chunk_edges = np.flatnonzero(run_starts(offsets[:-1] // steps.chunk_centroids, chunk_edges)).tolist()
    chunks, samples = [], []
    for first, end in pairwise(chunk_edges):
        own = part_offsets[first : end + 1]
        fine, places = steps.interleave(source, parts[own[0] : own[-1]], own - own[0])
        chunks.append(_compress(fine, heads[first:end], cuts[first:end], shape, steps, merging=True))
        if source.samples is not None:
            # Only neighbours are joined, so a centroid's rank tells where it starts among its parts.
            firsts = offsets_of(source.weights.take(places)).searchsorted(chunks[-1].ranks[:-1])
            samples.append(np.add.reduceat(source.samples.take(places, axis=0), firsts))
    return _columns(heads, cuts, chunks, samples)


def _merged_heads(parts: Heads, firsts: Ints, shape: Shape, cuts: Sequence[Cuts]) -> Heads:
    heads = new_heads(shape, cuts)
    heads["count"] = np.add.reduceat(parts["count"], firsts)
    heads["sum"] = _sums(parts["sum"], firsts)
    heads["min"] = np.minimum.reduceat(parts["min"], firsts)
    heads["max"] = np.maximum.reduceat(parts["max"], firsts)
    heads["version"] = np.maximum.reduceat(parts["version"], firsts)
    if not parts["guaranteed"].all():
        heads["guaranteed"] = np.logical_and.reduceat(parts["guaranteed"], firsts)
    if (parts["grid_bits"] < shape.grid_bits).any():
        # Grids nest, so the coarsest one holds for every part.
        heads["grid_bits"] = np.minimum(np.minimum.reduceat(parts["grid_bits"], firsts), shape.grid_bits)
    return heads


def _columns(
    heads: Heads, cuts: Sequence[Cuts], chunks: Sequence[Centroids], samples: Sequence[Ints] = ()
) -> Columns:
    fields = [(spans(chunk.offsets), chunk.means, spans(chunk.ranks), chunk.mixed) for chunk in chunks]
    heads["centroid_count"], means, weights, mixed = map(np.concatenate, zip(*fields, strict=True))
    return Columns(heads, cuts, means, weights, mixed, np.concatenate(samples) if samples else None)


def _compress(
    fine: Centroids, heads: Heads, cuts: Sequence[Cuts], shape: Shape, steps: Steps, merging: bool
) -> Centroids:
    """Join centroids. Coarsens the grid in `heads` of a row that would have too many."""
    fine = steps.add_up_equals(fine)
    large = np.flatnonzero(spans(fine.offsets) > min(UNCOMPRESSED_SIZE * shape.compression, MAX_CENTROIDS))
    while len(large):
        fine = steps.join_neighbours(fine, large, heads, cuts, shape, merging)
        large = np.flatnonzero(spans(fine.offsets) > MAX_CENTROIDS)
        if len(coarsened := large[heads["grid_bits"][large] > 0]):
            heads["grid_bits"][coarsened] -= 1
        elif len(large):
            shape = replace(shape, compression=shape.compression / 2)
    return fine


def _common_cuts(source: Columns, targets: Ints, row_count: int) -> list[Cuts]:
    if source.shared_cuts is not None:
        return [source.shared_cuts] * row_count
    common: dict[int, Cuts] = {}
    for target, offered in zip(targets.tolist(), source.cuts, strict=True):
        if common.setdefault(target, offered) != offered:
            common[target] = tuple(sorted(set(common[target]).intersection(offered)))
    return [common[row] for row in range(row_count)]


def _row_sizes(rows: Ints, row_count: int) -> Ints:
    sizes = np.bincount(rows, minlength=row_count)
    if len(sizes) != row_count or not sizes.all():
        raise ValueError(f"each of the {row_count} rows, and no other, must be given something")
    return sizes


def _sums(values: Floats, firsts: Ints) -> Floats:
    """A sum that overflows stops at the largest float, since JSON has no infinity."""
    with np.errstate(over="ignore"):
        sums: Floats = np.minimum(np.add.reduceat(values, firsts), sys.float_info.max)
    return sums
