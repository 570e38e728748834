"""The slow end of each digest, ready to use. It answers for most new thresholds, at a tenth of the cost."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tailwatch.digest import Digests
from tailwatch.digest.arrays import offsets_of
from tailwatch.digest.memory_layout import HEAD, MANTISSA_BITS, grid_cells
from tailwatch.history.avro_columns import binary_array

_SHARE, _LEAST_CENTROIDS = 0.02, 10
_CENTROID = np.dtype([("mean", "<f8"), ("weight", "<i8"), ("mixed", "?")])
TAIL_PARTS = ["head", "tail"]


def tail_columns(digests: Digests) -> dict[str, Any]:
    """A tail holds whole cells, so above `tail_from_ms` it counts as its digest does, unless sampled."""
    starts, ends, ranks = digests.offsets[:-1], digests.offsets[1:], offsets_of(digests.weights)
    first = np.minimum(
        ranks.searchsorted(ranks[ends] - (_SHARE * digests.count).astype(int)), ends - _LEAST_CENTROIDS
    )
    grid_bits = digests.heads["grid_bits"]
    cells = grid_cells(digests.means[np.maximum(first, starts)], grid_bits)
    from_ms = np.where(
        (first > starts) & (cells >= 0), (cells << MANTISSA_BITS - grid_bits).view(np.float64), -1
    )
    from_ms[digests.estimated] = np.inf
    tails = digests.upper_ends(from_ms)
    tails.heads["count"] = digests.count
    centroids = np.rec.fromarrays([tails.means, tails.weights, tails.mixed], _CENTROID)
    heads = binary_array(tails.heads, np.arange(len(tails) + 1))
    return {"tail_from_ms": from_ms, "head": heads, "tail": binary_array(centroids, tails.offsets)}


def open_tails(cuts: pa.Array, heads: pa.Array, tails: pa.Array) -> Digests:
    """Only `count` and `count_above` are right."""
    own, centroids = _items(heads, HEAD), _items(tails, _CENTROID)
    shared = cuts[0].as_py()
    is_shared = (own["cut_count"] == len(shared)).all() and np.array_equal(
        cuts.flatten(), np.tile(shared, len(own))
    )
    each = [tuple(shared)] * len(own) if is_shared else list(map(tuple, cuts.to_pylist()))
    return Digests(own, each, centroids["mean"].copy(), centroids["weight"].copy(), centroids["mixed"].copy())


def _items(column: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    """All the values' bytes, end to end."""
    _, offsets, data = column.buffers()
    first, end = np.frombuffer(offsets, np.int32)[[column.offset, column.offset + len(column)]]
    return np.frombuffer(data[first:end], dtype)
