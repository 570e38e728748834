"""Names for NumPy's arrays, and arithmetic on spans that lie end to end in one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def offsets_of(sizes: NDArray[Any]) -> Ints:
    """Where each of some consecutive spans starts, and then where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


def spans(offsets: Ints) -> Ints:
    return offsets[1:] - offsets[:-1]


def ranges(starts: Ints | int, sizes: Ints) -> Ints:
    """`range(start, start + size)` for each pair, end to end."""
    numbers = (starts - offsets_of(sizes)[:-1]).repeat(sizes)
    numbers += np.arange(len(numbers))
    return numbers
