"""Many digests as one string of bytes, for the worker's own topics: the columns as they lie in memory."""

import struct
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tailwatch.digest.arrays import Floats, Ints, offsets_of
from tailwatch.digest.memory_layout import HEAD, OBSERVED, SQUARES, Columns, InvalidDigest, cut_values
from tailwatch.digest.shape import Cuts

PREFIX = struct.Struct("<BBxxI")  # version, bytes a weight, rows
# The second version ends with `samples`, and is written only for a batch that has them.
_EXACT_VERSION, _SAMPLED_VERSION = 1, 2


def row_nbytes(columns: Columns) -> Ints:
    """Enough for each row, alone in a batch or with any others of these."""
    width = _weight_nbytes(columns)
    centroid_nbytes = 8 + width if columns.samples is None else 16 + 2 * width
    sizes: Ints = centroid_nbytes * columns.sizes + 8 * columns.heads["cut_count"]
    sizes += PREFIX.size + HEAD.itemsize
    return sizes


def nbytes(columns: Columns) -> int:
    """Enough for any weights, and so about what the rows take in memory."""
    fixed = (PREFIX.size + HEAD.itemsize) * len(columns) or PREFIX.size
    centroid_nbytes = 16 if columns.samples is None else 32
    return fixed + centroid_nbytes * len(columns.means) + 8 * int(columns.heads["cut_count"].sum())


def _weight_nbytes(columns: Columns) -> int:
    return np.min_scalar_type(2 * int(columns.weights.max(initial=0)) + 1).itemsize


def encode(columns: Columns) -> bytes:
    width = _weight_nbytes(columns)
    tagged = columns.weights.astype(f"<u{width}")
    tagged += tagged
    tagged |= columns.mixed
    arrays = [
        columns.heads,
        np.asarray(cut_values(columns.cuts), "<f8"),
        np.asarray(columns.means, "<f8"),
        tagged,
    ]
    version = _EXACT_VERSION
    if columns.samples is not None:
        version = _SAMPLED_VERSION
        arrays += [
            columns.samples[:, OBSERVED].astype(tagged.dtype),
            columns.samples[:, SQUARES].astype("<i8"),
        ]
    sections = (np.ascontiguousarray(array).view(np.uint8).data for array in arrays)
    return b"".join([PREFIX.pack(version, width, len(columns)), *sections])


def decode(data: bytes | memoryview) -> Columns:
    """Checks the framing only: these bytes are the worker's own. Raises InvalidDigest."""
    position = PREFIX.size

    def read(dtype: DTypeLike, count: int) -> NDArray[Any]:
        nonlocal position
        array = np.frombuffer(data, dtype, count, position)
        position += array.nbytes
        return array.copy()  # Aligned, and does not keep the whole record alive.

    if len(data) and data[0] not in (_EXACT_VERSION, _SAMPLED_VERSION):
        raise InvalidDigest(f"unknown digest batch version {data[0]}")
    try:
        version, width, row_count = PREFIX.unpack_from(data)
        heads = read("u1", row_count * HEAD.itemsize).view(HEAD)
        cuts = _split_cuts(read("<f8", int(heads["cut_count"].sum())), heads["cut_count"])
        means = read("<f8", int(heads["centroid_count"].sum()))
        tagged = read(f"<u{width}", len(means))
        samples = None
        if version == _SAMPLED_VERSION:
            samples = np.stack([read(tagged.dtype, len(means)).astype(np.int64), read("<i8", len(means))], 1)
    except (struct.error, ValueError, TypeError) as error:
        raise InvalidDigest("truncated digest batch") from error
    if position != len(data):
        raise InvalidDigest("digest batch has trailing bytes")
    return Columns(heads, cuts, means, (tagged >> 1).astype(np.int64), (tagged & 1).astype(bool), samples)


def _split_cuts(values: Floats, counts: NDArray[Any]) -> list[Cuts]:
    """Most often all rows have the same cuts, and then they share one tuple."""
    if len(counts) and (counts == counts[0]).all():
        table = values.reshape(len(counts), counts[0])
        if (table == table[0]).all():
            return [_one_object(tuple(table[0].tolist()))] * len(counts)
    listed = tuple(values.tolist())
    return [listed[start:end] for start, end in pairwise(offsets_of(counts).tolist())]


@lru_cache(maxsize=256)
def _one_object(cuts: Cuts) -> Cuts:
    """Batches with equal cuts get the same tuple, which compares at once."""
    return cuts
