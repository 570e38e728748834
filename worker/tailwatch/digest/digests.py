"""Many digests handled at once, since a NumPy call costs about as much for a thousand series as for one."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tailwatch.digest import batch_format, compress, estimates, memory_layout, row_format
from tailwatch.digest.arrays import Bools, Floats, Ints, spans
from tailwatch.digest.memory_layout import EXACT_VERSION, OBSERVED, SQUARES, Columns
from tailwatch.digest.shape import Cuts, Shape
from tailwatch.digest.steps import NUMPY_STEPS, Steps
from tailwatch.digest.tdigest import TDigest


class Digests(Columns):
    """An immutable batch of digests, called rows. No row is empty. Quantiles are nearest-rank."""

    @classmethod
    def from_values(
        cls,
        values: Floats,
        rows: ArrayLike,
        row_count: int,
        shape: Shape,
        cuts: Sequence[Cuts],
        weights: Ints | None = None,
        steps: Steps = NUMPY_STEPS,
    ) -> Self:
        """Put values[i], which must be finite and not negative, in row rows[i]. `cuts` has an entry a row.

        A value that was sampled stands for weights[i] requests, from 1 to MAX_WEIGHT.
        """
        values, rows = np.asarray(values, np.float64), np.asarray(rows, np.int64)
        if len(cuts) != row_count or len(rows) != len(values):
            raise ValueError("each value needs a row, and each row its cuts")
        if weights is not None and weights.max() > 1:
            return cls._of(compress.from_sampled(values, weights, rows, shape, list(cuts), steps))
        return cls._of(compress.from_values(values, rows, shape, list(cuts), steps))

    @classmethod
    def merge(
        cls,
        parts: Sequence["Digests"],
        targets: Sequence[ArrayLike],
        row_count: int,
        shape: Shape,
        steps: Steps = NUMPY_STEPS,
    ) -> Self:
        """Merge row i of parts[p] into row targets[p][i], in one pass whose result ignores the order.

        A merged row keeps the cuts that all its parts have, and the coarsest of their grids and the shape's.
        """
        rows = [np.asarray(part_targets, np.int64) for part_targets in targets]
        if list(map(len, rows)) != list(map(len, parts)):
            raise ValueError("each row of each part needs a target")
        all_rows = np.concatenate(rows or [np.empty(0, np.int64)])
        return cls._of(compress.merge(memory_layout.concatenate(parts), all_rows, row_count, shape, steps))

    @classmethod
    def concatenate(cls, parts: Sequence["Digests"]) -> Self:
        """The rows of all the parts, one after another, unmerged."""
        return cls._of(memory_layout.concatenate(parts))

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        """Read what `to_bytes` wrote. Raises InvalidDigest if it is cut short or of an unknown version."""
        return cls._of(batch_format.decode(data))

    @classmethod
    def from_row_bytes(cls, blobs: Sequence[bytes]) -> tuple[Self, dict[int, str]]:
        """Read untrusted digests, ours or Dunning's: the good ones in order, and each other's fault."""
        good, faults = row_format.decode(blobs)
        return cls._of(good), faults

    @classmethod
    def _of(cls, source: Columns) -> Self:
        return cls(source.heads, source.cuts, source.means, source.weights, source.mixed, source.samples)

    @property
    def observed(self) -> Self:
        """The same rows with each record counted once, whatever its weight. Only their counts are right."""
        return self._weighted_by(OBSERVED)

    @property
    def squared(self) -> Self:
        """The same rows with each record's weight squared, which gives the counts for `as_observed`."""
        return self._weighted_by(SQUARES)

    def _weighted_by(self, column: int) -> Self:
        if self.samples is None:
            return self
        heads, weights = self.heads.copy(), np.ascontiguousarray(self.samples[:, column])
        heads["version"], heads["count"] = EXACT_VERSION, np.add.reduceat(weights, self.offsets[:-1])
        return type(self)(heads, self.cuts, self.means, weights, self.mixed)

    @property
    def count(self) -> Ints:
        return self.heads["count"]

    @property
    def sum(self) -> Floats:
        return self.heads["sum"]

    @property
    def min(self) -> Floats:
        return self.heads["min"]

    @property
    def max(self) -> Floats:
        return self.heads["max"]

    @property
    def guaranteed(self) -> Bools:
        """False for a row with another library's digest in it, whose centroids may span any values."""
        return self.heads["guaranteed"]

    @property
    def row_nbytes(self) -> Ints:
        """For each row, an upper bound on what it adds to `to_bytes`."""
        return batch_format.row_nbytes(self)

    @property
    def nbytes(self) -> int:
        """An upper bound on the length of `to_bytes`."""
        return batch_format.nbytes(self)

    def take(self, rows: ArrayLike, may_share: bool = False) -> Self:
        """The rows with these numbers, in this order, or those that a mask marks.

        To share memory saves a copy, but keeps all rows alive: it is for a result that is soon dropped.
        """
        rows = np.asarray(rows)
        numbers = rows.nonzero()[0] if rows.dtype == bool else rows.astype(np.int64)
        return self._of(memory_layout.take(self, numbers, may_share))

    def upper_ends(self, floors: Floats) -> Self:
        """Only the centroids above each row's floor, and at least its last. Sum and min stay as they were."""
        is_kept = self.means > floors.repeat(self.sizes)
        is_kept[self.offsets[1:] - 1] = True
        kept, heads = np.flatnonzero(is_kept), self.heads.copy()
        offsets, weights = kept.searchsorted(self.offsets), self.weights[kept]
        heads["centroid_count"], heads["count"] = spans(offsets), np.add.reduceat(weights, offsets[:-1])
        return type(self)(heads, self.cuts, self.means[kept], weights, self.mixed[kept])

    def digest(self, row: int) -> TDigest:
        return TDigest._of(self.take([row]))

    def quantiles(self, qs: Sequence[float]) -> Floats:
        """Estimates, indexed by row and then by quantile."""
        return estimates.quantiles(self, qs)

    def quantile_bounds(self, q: float) -> tuple[Floats, Floats]:
        """The least and the greatest that the true quantile can be: min and max where not `guaranteed`."""
        return estimates.quantile_bounds(self, q)

    def count_above(self, threshold: float | Floats) -> tuple[Ints, Ints]:
        """At least and at most how many values exceed the threshold. The two are equal at a cut.

        Where a row is not `guaranteed` they are estimates, so that it can still raise an alert.
        """
        return estimates.count_above(self, threshold)

    def counts_over_cuts(self) -> Ints:
        """How many values exceed each cut of each row, end to end."""
        return estimates.counts_over_cuts(self)

    def to_bytes(self) -> bytes:
        return batch_format.encode(self)

    def row_bytes(self) -> list[bytes]:
        """Each row as `TDigest.to_bytes` would give it."""
        return row_format.encode(self)
