"""Many digests as one string of bytes, for the worker's own topics: the columns as they lie in memory."""

import struct
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tailwatch.digest.columns import HEAD, VERSION, Columns, InvalidDigest, offsets_of
from tailwatch.digest.shape import Cuts, Ints

PREFIX = struct.Struct("<BBxxI")  # version, bytes a weight, rows


def row_nbytes(columns: Columns) -> Ints:
    """Enough for each row, even alone in a batch."""
    sizes: Ints = PREFIX.size + HEAD.itemsize + 16 * columns.sizes + 8 * columns.heads["cut_count"]
    return sizes


def encode(columns: Columns) -> bytes:
    tagged = columns.weights << 1 | columns.mixed
    width = np.min_scalar_type(tagged.max(initial=0)).itemsize
    cuts = [cut for row_cuts in columns.cuts for cut in row_cuts]
    arrays = (
        columns.heads,
        np.array(cuts, "<f8"),
        np.asarray(columns.means, "<f8"),
        tagged.astype(f"<u{width}"),
    )
    return b"".join([PREFIX.pack(VERSION, width, len(columns)), *(array.tobytes() for array in arrays)])


def decode(data: bytes | memoryview) -> Columns:
    """Checks the framing only: these bytes are the worker's own. Raises InvalidDigest."""
    position = PREFIX.size

    def read(dtype: DTypeLike, count: int) -> NDArray[Any]:
        nonlocal position
        array = np.frombuffer(data, dtype, count, position)
        position += array.nbytes
        return array.copy()  # Aligned, and does not keep the whole record alive.

    if len(data) and data[0] != VERSION:
        raise InvalidDigest(f"unknown digest batch version {data[0]}")
    try:
        _, width, row_count = PREFIX.unpack_from(data)
        heads = read("u1", row_count * HEAD.itemsize).view(HEAD)
        cut_offsets = offsets_of(heads["cut_count"]).tolist()
        all_cuts: Cuts = tuple(read("<f8", cut_offsets[-1]).tolist())
        means = read("<f8", int(heads["centroid_count"].sum()))
        tagged = read(f"<u{width}", len(means))
    except (struct.error, ValueError, TypeError) as error:
        raise InvalidDigest("truncated digest batch") from error
    if position != len(data):
        raise InvalidDigest("digest batch has trailing bytes")
    cuts = [all_cuts[start:end] for start, end in pairwise(cut_offsets)]
    return Columns(heads, cuts, means, (tagged >> 1).astype(np.int64), (tagged & 1).astype(bool))
