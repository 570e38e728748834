"""How many digests lie side by side in memory.

Every answer rests on one invariant. The grid and a row's cuts divide the values into cells, each open
below and closed above, with zero in a cell of its own. All the values of a centroid lie in the cell of
its mean. The count in each cell is therefore exact, however the digest was merged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Bools, Floats, Ints, offsets_of, ranges, spans
from tailwatch.digest.shape import SCALES, Cuts, Shape

# A head's first byte, which is the version of a single digest's bytes.
EXACT_VERSION, SAMPLED_VERSION = 1, 2
MAX_CENTROIDS = 20_000  # Above the 16,400 cells of the default grid, and under 700 KB in any encoding.
MAX_COUNT = 1 << 53
MANTISSA_BITS = 52
OBSERVED, SQUARES = range(2)  # The columns of `Columns.samples`.

Heads = NDArray[np.void]
HEAD = np.dtype(
    [
        ("version", "u1"),
        ("scale", "u1"),
        ("grid_bits", "u1"),
        ("guaranteed", "?"),
        ("compression", "<f4"),
        ("count", "<i8"),
        ("sum", "<f8"),
        ("min", "<f8"),
        ("max", "<f8"),
        ("centroid_count", "<u4"),
        ("cut_count", "<u4"),
    ]
)


class InvalidDigest(ValueError):
    """Bytes that do not hold a consistent digest."""


@dataclass(frozen=True, eq=False)
class Columns:
    """One head and one set of cuts a row, then the rows' centroids end to end, each row's by rising mean."""

    heads: Heads
    cuts: Sequence[Cuts]
    means: Floats
    weights: Ints
    mixed: Bools  # False where all of a centroid's values equal its mean.
    # For each centroid, how many records were observed and the sum of their squared weights.
    # None stands for no sampling, where both equal the centroid's weight.
    samples: Ints | None = None

    def __len__(self) -> int:
        return len(self.heads)

    @cached_property
    def sizes(self) -> Ints:
        """The number of centroids in each row."""
        return self.heads["centroid_count"].astype(np.int64)

    @cached_property
    def offsets(self) -> Ints:
        """Each row's first centroid, and then the number of them all."""
        return offsets_of(self.sizes)

    @cached_property
    def shared_cuts(self) -> Cuts | None:
        return shared_cuts(self.cuts)

    @property
    def estimated(self) -> Bools:
        """The rows that hold a record that stands for several requests."""
        marked: Bools = self.heads["version"] == SAMPLED_VERSION
        return marked

    def samples_or_weights(self) -> Ints:
        return self.weights[:, None].repeat(2, axis=1) if self.samples is None else self.samples


def shared_cuts(cuts: Sequence[Cuts]) -> Cuts | None:
    """The cuts of every row, if all have the same. They mostly do, which saves a step for each row."""
    return cuts[0] if cuts and cuts.count(cuts[0]) == len(cuts) else None


def new_heads(shape: Shape, cuts: Sequence[Cuts]) -> Heads:
    """Heads of empty digests, one for each set of cuts."""
    head = (EXACT_VERSION, SCALES.index(shape.scale), shape.grid_bits, True, shape.compression, *[0] * 6)
    heads = np.frombuffer(bytearray(np.array([head], HEAD).tobytes()) * len(cuts), HEAD)
    shared = shared_cuts(cuts)
    heads["cut_count"] = np.fromiter(map(len, cuts), np.uint32, len(cuts)) if shared is None else len(shared)
    return heads


def shape_of(head: np.void) -> Shape:
    return Shape(SCALES[head["scale"]], float(head["compression"]), 1 << int(head["grid_bits"]))


def concatenate(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    cuts: list[Cuts] = []
    for part in parts:
        cuts += part.cuts
    sampled = any(part.samples is not None for part in parts)
    return Columns(
        # np.concatenate spends microseconds an array on matching up the fields.
        np.frombuffer(b"".join([part.heads.tobytes() for part in parts]), HEAD),
        cuts,
        np.concatenate([part.means for part in parts] or [np.empty(0)]),
        np.concatenate([part.weights for part in parts] or [np.empty(0, np.int64)]),
        np.concatenate([part.mixed for part in parts] or [np.empty(0, bool)]),
        np.concatenate([part.samples_or_weights() for part in parts]) if sampled else None,
    )


def take(columns: Columns, rows: Ints, may_share: bool = False) -> Columns:
    heads = columns.heads.take(rows)
    centroids: list[NDArray[Any]] = [columns.means, columns.weights, columns.mixed]
    if columns.samples is not None and (heads["version"] == SAMPLED_VERSION).any():
        centroids.append(columns.samples)
    if len(rows) and rows[0] >= 0 and (spans(rows) == 1).all():  # One stretch, which is copied far faster.
        start, end = columns.offsets[rows[0]], columns.offsets[rows[-1] + 1]
        centroids = [column[start:end] if may_share else column[start:end].copy() for column in centroids]
    else:
        picks = ranges(columns.offsets[:-1][rows], columns.sizes[rows])
        centroids = [column.take(picks, axis=0, mode="clip") for column in centroids]
    shared = columns.shared_cuts
    cuts = list(map(columns.cuts.__getitem__, rows.tolist())) if shared is None else [shared] * len(rows)
    return Columns(heads, cuts, *centroids)


def cut_values(cuts: Sequence[Cuts]) -> Floats:
    """The rows' cuts, end to end."""
    if (shared := shared_cuts(cuts)) is None:
        return np.fromiter(chain.from_iterable(cuts), np.float64)
    return np.tile(np.array(shared, np.float64), len(cuts))


def row_keys(rows: NDArray[Any], values: Floats) -> NDArray[np.complex128]:
    """Keys that order by row and then by value, as NumPy's complex numbers do: one search covers all rows."""
    keys = np.empty(values.shape, np.complex128)
    keys.real, keys.imag = rows, values
    return keys


def cut_keys(columns: Columns) -> NDArray[np.complex128]:
    return row_keys(np.arange(len(columns)).repeat(columns.heads["cut_count"]), cut_values(columns.cuts))


def grid_cells(values: Floats, grid_bits: int | NDArray[Any]) -> Ints:
    """Number each value's cell. Non-negative floats order as their bits do, and zero comes out as -1."""
    cells = values.view(np.int64) - 1
    cells >>= MANTISSA_BITS - grid_bits
    return cells
