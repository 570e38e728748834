"""Names for NumPy's arrays, and arithmetic on spans that lie end to end in one."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_MOST_BITS_A_SEARCH = 100  # beyond this many for each position, `spans_holding` searches


def offsets_of(sizes: NDArray[Any]) -> Ints:
    """Where each of some consecutive spans starts, and then where the last one ends."""
    offsets = np.zeros((len(sizes) + 1, *sizes.shape[1:]), np.int64)
    sizes.cumsum(axis=0, out=offsets[1:])
    return offsets


def spans(offsets: Ints) -> Ints:
    return offsets[1:] - offsets[:-1]


def slices(data: bytes | memoryview, offsets: Ints) -> list[bytes]:
    return list(map(io.BytesIO(data).read, spans(offsets).tolist()))  # Twice as fast as slicing.


def ranges(starts: Ints | int, sizes: Ints) -> Ints:
    """`range(start, start + size)` for each pair, end to end."""
    numbers = (starts - offsets_of(sizes)[:-1]).repeat(sizes)
    numbers += np.arange(len(numbers))
    return numbers


def run_starts(keys: NDArray[Any], offsets: Ints | list[int]) -> Bools:
    """Where a run of equal keys starts within each span, and then where the last one ends."""
    starts = np.empty(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:-1])
    starts[offsets] = True
    return starts


def spans_holding(offsets: Ints, positions: Ints) -> Ints:
    """The span that each position lies in. No span is empty."""
    if offsets[-1] > _MOST_BITS_A_SEARCH * len(positions):
        return offsets.searchsorted(positions, "right") - 1
    # With a bit at each span's start, counting the bits up to a position is several times faster.
    starts = np.zeros(offsets[-1] // 64 * 64 + 64, bool)
    starts[offsets] = True
    words, places = np.packbits(starts, bitorder="little").view("<u8"), positions >> 6
    found = offsets_of(np.bitwise_count(words)).take(places, mode="clip")
    found += np.bitwise_count(words.take(places, mode="clip") << (~positions & 63).view(np.uint64))
    found -= 1
    return found
