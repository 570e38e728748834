"""What the compiled loops share. Importing Numba is slow, so import this only where it is needed.

Numba's cache notices a change only in the file of the function that it compiled. After changing a
function that another file calls, delete the `.nbi` and `.nbc` files under `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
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
    # `njit` would compile it once more for each constant that it is called with.
    return register_jitable(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@inlined
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The zigzag varint of Avro and Kafka at `at`, and the position after it.

    If it is cut off by `end` or longer than ten bytes, that position is `end + 1`. So a caller may read
    several in a row and check once.
    """
    # An unsigned index skips the test for a negative one.
    if at < end and data[np.uint64(at)] < 0x80:
        bits = np.int64(data[np.uint64(at)])
        return (bits >> 1) ^ -(bits & 1), at + 1  # type: ignore[return-value]
    bits, shift = np.int64(0), 0
    while at < end:
        part = np.int64(data[np.uint64(at)])
        at += 1
        bits |= (part & 0x7F) << (shift & 63)
        if part < 0x80:
            value = np.int64(np.uint64(bits) >> np.uint64(1)) ^ -(bits & 1)
            return (value, at) if shift < 70 else (0, end + 1)  # type: ignore[return-value]
        shift += 7
    return 0, end + 1
