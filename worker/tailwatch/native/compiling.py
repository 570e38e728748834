"""What the compiled loops share."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import register_jitable
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a function cannot allocate, and passing it an array costs no reference count.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CONFIG: Any = numba.config  # which sets its attributes as it loads
_FILES = sorted(Path(__file__).parent.rglob("*.py"))
_VERSION = hashlib.sha256(b"".join([numba.__version__.encode(), *map(Path.read_bytes, _FILES)])).digest()


class _CodeFiles(IndexDataCacheFile):
    """A file for each key, which is stale after an edit anywhere in this folder.

    Numba watches only the function's own file. It also numbers its files in an index with no lock, so
    processes that compile at the same time can be left with each other's code.
    """

    def save(self, key: Any, code: Any) -> None:
        with self._open_for_write(self._path_of(key)) as file:
            file.write(_VERSION + serialize.dumps(code))

    def load(self, key: Any) -> Any:
        with suppress(OSError), self._path_of(key).open("rb") as file:
            if file.read(len(_VERSION)) == _VERSION:  # first, as stale code may name classes that are gone
                return pickle.load(file)
        return None

    def _path_of(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((key, bool(_CONFIG.BOUNDSCHECK))).encode()).hexdigest()
        return Path(self._index_path).with_suffix(f".{digest[:16]}.nbc")


class _FolderCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        FunctionCache.__init__(self, function)
        self._cache_file = _CodeFiles(self.cache_path, self._impl.filename_base, None)  # type: ignore[no-untyped-call]

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first load all that it needs to compile, which takes longer than the code itself."""
        with self._guard_against_spurious_io_errors():
            return FunctionCache._load_overload(self, signature, context)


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
