"""What the compiled loops share."""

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
_CONFIG: Any = numba.config  # which sets its attributes as it loads
_FILES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, _FILES))).digest()


class _FolderCache(FunctionCache):
    """Stale after an edit anywhere in this folder. Numba's own watches only the function's file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        FunctionCache.__init__(self, function)
        # Numba compares this before it loads the index, which may name classes that no longer exist.
        self._cache_file._version = (numba.__version__, _SOURCES)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first load all that it needs to compile, which takes longer than the code itself."""
        with self._guard_against_spurious_io_errors():
            return FunctionCache._load_overload(self, signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Code with bounds checks is kept apart from code without."""
        return FunctionCache._index_key(self, signature, codegen), bool(_CONFIG.BOUNDSCHECK)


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


def called(function: Function) -> Function:
    """The same, for one that is long or seldom runs: copies of it would only slow compiling down."""
    return register_jitable(no_cpython_wrapper=True, **_OPTIONS)(function)
