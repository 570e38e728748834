"""What the compiled loops share. Importing Numba is slow, so import this only where it is needed.

Numba's cache notices a change only in the file of the function that it compiled. After changing a
function that another file calls, delete the `.nbi` and `.nbc` files under `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a function cannot allocate, and passing it an array costs no reference count.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile on first call. The function releases the GIL, cannot allocate, and checks no index."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """The same, for a function that only compiled code calls, and that becomes part of its callers."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


@inlined
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The zigzag varint of Avro and Kafka at `at`, and the position after it.

    If it is cut off by `end` or longer than ten bytes, that position is `end + 1`. So a caller may read
    several in a row and check once.
    """
    bits = np.uint64(0)
    shift = np.uint64(0)
    while at < end and shift < np.uint64(70):
        byte = np.uint64(data[np.uint64(at)])  # an unsigned index skips the test for a negative one
        at += 1
        bits |= (byte & np.uint64(0x7F)) << shift
        if byte < np.uint64(0x80):
            return np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)), at  # type: ignore[return-value]
        shift += np.uint64(7)
    return 0, end + 1
