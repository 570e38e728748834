"""The steps of `digest.steps`, a row at a time. They give the same bytes, and the reasons stand there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailwatch.digest import Cuts, Digests, Shape
from tailwatch.digest.arrays import Bools, Floats, Ints, offsets_of, spans
from tailwatch.digest.memory_layout import MANTISSA_BITS, Columns, Heads, cut_values
from tailwatch.digest.shape import BANDS
from tailwatch.digest.steps import MOST_OVERLAP_WEIGHT, OVERLAP_SLOPE, Centroids, Steps
from tailwatch.native.compiling import Bytes, called, compiled, inlined
from tailwatch.native.intrinsics import as_bits, as_float, get, get_float, put, shift_right

_SHORT_ROW = 24  # NumPy sorts a longer one faster, though each is a call
_SIGN = -1 << 63  # flipped in a key, so that keys order as signed integers
_NO_EDGE, _SCALE_EDGE, _FIXED_EDGE = range(3)  # whether a centroid starts at a place, and why


class _LargeRows(NamedTuple):
    """What decides where centroids start in each of them."""

    numbers: Ints
    grid_bits: Ints
    cuts: Floats
    cut_offsets: Ints
    half_units: Ints  # these three as `Shape.half_units` gives them
    qs: Floats
    first_qs: Ints


class CompiledSteps(Steps):
    chunk_centroids = 131_072  # These keep fewer working arrays.

    def __init__(self) -> None:
        """Runs every loop once."""
        values, rows = np.arange(1000.0), np.zeros(1000, np.int64)
        digests = Digests.from_values(values, rows, 1, Shape(), [()], steps=self)
        Digests.merge([digests], [[0]], 1, Shape(), self)

    def sort_values(self, values: Floats, rows: Ints, offsets: Ints) -> Floats:
        ordered = np.empty(len(values))
        _group(np.ascontiguousarray(values), np.ascontiguousarray(rows), offsets, offsets.copy(), ordered)
        long = np.flatnonzero(spans(offsets) > _SHORT_ROW)
        keys = ordered.view(np.int64)  # These order as the values do, and none can be NaN.
        for start, end in zip(offsets[long].tolist(), offsets[long + 1].tolist(), strict=True):
            keys[start:end].sort()
        return ordered

    def interleave(self, source: Columns, parts: Ints, part_offsets: Ints) -> tuple[Centroids, Ints]:
        starts, bounds = source.offsets[parts], offsets_of(source.sizes[parts])
        count = bounds[-1]
        keys, places = np.empty(2 * count, np.int64), np.empty(2 * count, np.int64)
        _merge_parts(source.means, source.mixed, starts, bounds, part_offsets, keys, places)
        means, mixed, ranks = np.empty(count), np.empty(count, bool), np.empty(count + 1, np.int64)
        _gather(source.weights, keys, places, means, mixed, ranks)
        return Centroids(means, mixed, ranks, bounds[part_offsets]), places[:count]

    def add_up_equals(self, fine: Centroids) -> Centroids:
        return _first(fine, _add_up_equals(fine))

    def join_neighbours(
        self, fine: Centroids, large: Ints, heads: Heads, cuts: Sequence[Cuts], shape: Shape, merging: bool
    ) -> Centroids:
        rows = _LargeRows(
            large,
            heads["grid_bits"].astype(np.int64),
            cut_values(cuts),
            offsets_of(heads["cut_count"]),
            *shape.half_units(heads["count"][large].astype(np.float64)),
        )
        edges = np.empty(len(fine.ranks), np.uint8)
        return _first(fine, _join_neighbours(fine, rows, merging, edges))


def _first(centroids: Centroids, count: int) -> Centroids:
    means, mixed, ranks, offsets = centroids
    return Centroids(means[:count], mixed[:count], ranks[: count + 1], offsets)


@compiled
def _group(values: Floats, rows: Ints, offsets: Ints, free: Ints, ordered: Floats) -> None:
    """Put each value in its row, whose next place is in `free`. Sorts the short rows."""
    for index in range(len(values)):
        row = get(rows, index)
        put(ordered, get(free, row), abs(get_float(values, index)))
        put(free, row, get(free, row) + 1)
    for row in range(len(offsets) - 1):
        start, end = get(offsets, row), get(offsets, row + 1)
        for at in range(start + 1, end if end - start <= _SHORT_ROW else 0):
            value = get_float(ordered, at)
            for before in range(start, at):  # Without a branch, as each would be a toss-up.
                other = get_float(ordered, before)
                put(ordered, before, min(value, other))
                value = max(value, other)
            put(ordered, at, value)


@compiled
def _merge_parts(
    means: Floats, mixed: Bools, starts: Ints, bounds: Ints, part_offsets: Ints, keys: Ints, places: Ints
) -> None:
    """Merge each row's parts in pairs, back and forth between two halves. The first `places` then hold it."""
    half = get(bounds, len(starts))
    for row in range(len(part_offsets) - 1):
        first, last = get(part_offsets, row), get(part_offsets, row + 1)
        side, width = 0, 1
        while width < last - first:
            side, width = half - side, 2 * width
        for part in range(first, last):
            shift = get(starts, part) - get(bounds, part)
            for at in range(get(bounds, part), get(bounds, part + 1)):
                key = as_bits(get_float(means, at + shift)) << 1 ^ _SIGN
                put(keys, side + at, key | get(mixed, at + shift))
                put(places, side + at, at + shift)
        width = 1
        while width < last - first:
            for part in range(first, last, 2 * width):
                start, middle = get(bounds, part), get(bounds, min(part + width, last))
                end = get(bounds, min(part + 2 * width, last))
                _merge_pair(keys, places, side + start, side + middle, side + end, half - side + start)
            side, width = half - side, 2 * width


@inlined
def _merge_pair(keys: Ints, places: Ints, left: int, middle: int, end: int, to: int) -> None:
    right = middle
    while left < middle and right < end:
        takes_right = get(keys, right) < get(keys, left)
        at = left + (right - left) * takes_right
        put(keys, to, get(keys, at))
        put(places, to, get(places, at))
        left, right, to = left + 1 - takes_right, right + takes_right, to + 1
    left, middle = (left, middle) if left < middle else (right, end)
    for at in range(left, middle):
        put(keys, to, get(keys, at))
        put(places, to, get(places, at))
        to += 1


@compiled
def _gather(weights: Ints, keys: Ints, places: Ints, means: Floats, mixed: Bools, ranks: Ints) -> None:
    """Fill the last three from what `_merge_parts` left."""
    rank = 0
    for at in range(len(means)):
        put(means, at, as_float(shift_right(get(keys, at) ^ _SIGN, 1)))
        put(mixed, at, get(keys, at) & 1)
        put(ranks, at, rank)
        rank += get(weights, get(places, at))
    put(ranks, len(means), rank)


@compiled
def _add_up_equals(fine: Centroids) -> int:
    """Gives the number of centroids that are left."""
    means, mixed, ranks, offsets = fine
    to = start = 0
    for row in range(1, len(offsets)):
        last_key, end = -1, get(offsets, row)
        for at in range(start, end):
            key = as_bits(get_float(means, at)) | get(mixed, at) << 63
            _move(fine, at, to)
            to, last_key = to + (key != last_key), key
        put(offsets, row, to)
        start = end
    put(ranks, to, get(ranks, start))
    return to


@inlined
def _move(fine: Centroids, at: int, to: int) -> None:
    put(fine.means, to, get_float(fine.means, at))
    put(fine.mixed, to, get(fine.mixed, at))
    put(fine.ranks, to, get(fine.ranks, at))


@compiled
def _join_neighbours(fine: Centroids, rows: _LargeRows, merging: bool, edges: Bytes) -> int:
    """Gives the number of centroids that are left."""
    to = start = large = 0
    for row in range(len(fine.offsets) - 1):
        first, end = to, get(fine.offsets, row + 1)
        if large < len(rows.numbers) and get(rows.numbers, large) == row:
            _mark_fixed(fine, start, end, rows, row, edges)
            _mark_scale(fine, start, end, rows, large, edges)
            to = _join(fine, start, end, edges, first)
            if merging and _unmark_overlaps(fine, first, to, edges):
                to = _join(fine, first, to, edges, first)
            large += 1
        else:
            for at in range(start, end):
                _move(fine, at, first + at - start)
            to += end - start
        put(fine.offsets, row + 1, to)
        start = end
    put(fine.ranks, to, get(fine.ranks, start))
    return to


@inlined
def _gap(means: Floats, at: int) -> int:
    """The bits that change from the mean before."""
    return (as_bits(get_float(means, at)) - 1) ^ (as_bits(get_float(means, at - 1)) - 1)


@called
def _mark_fixed(fine: Centroids, start: int, end: int, rows: _LargeRows, row: int, edges: Bytes) -> None:
    """The edges of the grid, the cuts and the bands."""
    means, _, ranks, _ = fine
    cell_bits = MANTISSA_BITS - get(rows.grid_bits, row)
    put(edges, start, _FIXED_EDGE)
    put(edges, end, _FIXED_EDGE)
    for at in range(start + 1, end):
        put(edges, at, _FIXED_EDGE * (_gap(means, at) >> cell_bits != 0))
    at = end
    for cut in range(get(rows.cut_offsets, row + 1) - 1, get(rows.cut_offsets, row) - 1, -1):
        while at > start and means[at - 1] > rows.cuts[cut]:
            at -= 1
        put(edges, at, _FIXED_EDGE)
    before, count = get(ranks, start), get(ranks, end) - get(ranks, start)
    for low, high, extra_grid_bits, least_count in BANDS:
        at = end - 1
        while at > start and count >= least_count and get(ranks, at) > before + int(low * count):
            if (
                get(ranks, at) <= before + int(high * count)
                and _gap(means, at) >> cell_bits - extra_grid_bits
            ):
                put(edges, at, _FIXED_EDGE)
            at -= 1


@called
def _mark_scale(fine: Centroids, start: int, end: int, rows: _LargeRows, large: int, edges: Bytes) -> None:
    means, mixed, ranks, _ = fine
    before, first_q, steps = get(ranks, start), get(rows.first_qs, large), get(rows.half_units, large)
    count = float(get(ranks, end) - before)
    at, roundest, widest = start, start, np.uint64(0)
    for step in range(steps):
        below = get_float(rows.qs, first_q + step) * count
        # Past 2**53 a count is rounded, and so could lead out of the row.
        while at + 1 < end and get(ranks, at + 1) <= before + int(min(below, count - 1)):
            at += 1
            gap = np.uint64(_gap(means, at))
            roundest, widest = (at, gap) if gap >= widest else (roundest, widest)
        if step & 1:
            _mark(edges, roundest if step > 1 else start)
            roundest, widest = start, np.uint64(0)
        half_unit = get_float(rows.qs, first_q + step + 1) * count - below if step + 1 < steps else 0.0
        is_heavy = (get(ranks, at + 1) - get(ranks, at) >= half_unit) & (get(mixed, at) == 0)
        _mark(edges, at if is_heavy else start)
        _mark(edges, at + 1 if is_heavy else start)
    for alone in range(at + 1, end):
        _mark(edges, alone)


@inlined
def _mark(edges: Bytes, at: int) -> None:
    put(edges, at, max(get(edges, at), _SCALE_EDGE))


@called
def _unmark_overlaps(fine: Centroids, start: int, end: int, edges: Bytes) -> bool:
    """Whether there were any."""
    found, ranks = False, fine.ranks
    for at in range(start + 2, end - 1):
        if get(edges, at) == _SCALE_EDGE and get(fine.mixed, at - 1) & get(fine.mixed, at):
            pair_weight = get(ranks, at + 1) - get(ranks, at - 1)
            beside_weight = get(ranks, at + 2) - get(ranks, at - 2) - pair_weight
            is_flat = _slope(fine, at) < OVERLAP_SLOPE * min(_slope(fine, at - 1), _slope(fine, at + 1))
            if is_flat and pair_weight <= MOST_OVERLAP_WEIGHT * beside_weight:
                put(edges, at, _NO_EDGE)
                found = True
    return found


@inlined
def _slope(fine: Centroids, at: int) -> float:
    rise = get_float(fine.means, at) - get_float(fine.means, at - 1)
    return rise / (get(fine.ranks, at + 1) - get(fine.ranks, at - 1))


@called
def _join(fine: Centroids, start: int, end: int, edges: Bytes, to: int) -> int:
    """Write the joined centroids and their edges from `to` on, which is not past `start`. Gives their end."""
    means, _, ranks, _ = fine
    first, mass = start, 0.0
    for at in range(start, end):
        mass += get_float(means, at) * (get(ranks, at + 1) - get(ranks, at))
        if get(edges, at + 1):
            rounded = as_float(
                as_bits(mass / (get(ranks, at + 1) - get(ranks, first))) + (1 << 31) >> 32 << 32
            )
            mean = min(max(rounded, get_float(means, first)), get_float(means, at))
            put(fine.mixed, to, get(fine.mixed, first) | (at > first))
            put(ranks, to, get(ranks, first))
            put(edges, to, get(edges, first))
            put(means, to, mean)
            first, mass, to = at + 1, 0.0, to + 1
    put(ranks, to, get(ranks, end))
    put(edges, to, _FIXED_EDGE)
    return to
