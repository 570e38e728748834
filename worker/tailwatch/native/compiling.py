"""What the compiled loops share. Importing Numba is slow, so import this only where it is needed."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a function cannot allocate, and passing it an array costs no reference count.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()


class _FolderCache(FunctionCache):  # type: ignore[misc]
    """Stale after an edit anywhere in this folder. Numba's own watches only the function's file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _SOURCES

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Code with bounds checks is kept apart from code without."""
        return super()._index_key(signature, codegen), bool(numba.config.BOUNDSCHECK)


def compiled(function: Function) -> Function:
    """Compile on first call. The function releases the GIL, cannot allocate, and checks no index."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache folder is writable
        dispatcher._cache = _FolderCache(function)
    return cast(Function, dispatcher)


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
