"""Many Avro records at once, put together from columns: fastavro is far slower.

Tests hold the records equal to what the `avro` package writes from the schemas.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest import Digests
from tailwatch.digest.arrays import Ints, offsets_of, slices, spans
from tailwatch.native.row_writing import (
    MOST_CENTROID_BYTES,
    MOST_LONG_BYTES,
    append_column,
    write_centroids,
    write_longs,
)


class Column(NamedTuple):
    """Some bytes for each row. A number stands for the same in all rows."""

    data: bytes | memoryview
    starts: Ints | int
    lengths: Ints | int


def packed(data: bytes | memoryview, offsets: Ints) -> Column:
    return Column(data, offsets[:-1], spans(offsets))


def listed(values: Sequence[bytes]) -> Column:
    return packed(b"".join(values), offsets_of(np.fromiter(map(len, values), np.int64, len(values))))


def fixed(values: NDArray[Any]) -> Column:
    """Each entry as it lies in memory, which is how Avro has a double."""
    data = np.ascontiguousarray(values).view(np.uint8).data
    return Column(data, np.arange(len(values)) * values.itemsize, values.itemsize)


def longs(numbers: NDArray[Any]) -> Column:
    out, offsets = np.empty(MOST_LONG_BYTES * len(numbers), np.uint8), np.zeros(len(numbers) + 1, np.int64)
    write_longs(numbers.astype(np.int64), out, offsets[1:])
    return packed(out.data, offsets)


def centroids(digests: Digests) -> Column:
    out, offsets = (
        np.empty(MOST_CENTROID_BYTES * len(digests.means), np.uint8),
        np.zeros_like(digests.offsets),
    )
    write_centroids(digests.means, digests.weights, digests.mixed, digests.offsets, out, offsets[1:])
    return packed(out.data, offsets)


def total_lengths(columns: Sequence[Column]) -> Ints:
    return np.asarray(sum(column.lengths for column in columns))


def joined(row_count: int, *parts: Column | bytes) -> tuple[memoryview, Ints]:
    """The rows end to end, and their offsets. Bytes are the same in every row."""
    columns = [part if isinstance(part, Column) else Column(part, 0, len(part)) for part in parts]
    zeros = np.zeros(row_count, np.int64)
    offsets = offsets_of(total_lengths(columns) + zeros)
    out, ends = np.empty(offsets[-1], np.uint8), offsets[:-1].copy()
    for data, starts, lengths in columns:
        # Always read-only, as the loop would be compiled once for each kind.
        source = np.frombuffer(memoryview(data).toreadonly(), np.uint8)
        append_column(out, ends, source, starts + zeros, lengths + zeros)
    return out.data, offsets


def rows_of(row_count: int, *parts: Column | bytes) -> list[bytes]:
    return slices(*joined(row_count, *parts))
