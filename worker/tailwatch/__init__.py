"""Tailwatch. The names in `__all__` are its whole Python API; every submodule is private."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["InvalidDigest", "Recorder", "TDigest"]

if TYPE_CHECKING:
    from tailwatch.digest import InvalidDigest, TDigest
    from tailwatch.recorder import Recorder
else:

    def __getattr__(name: str) -> object:
        """These load NumPy, which the command must first set up."""
        if name not in __all__:
            raise AttributeError(f"module 'tailwatch' has no attribute {name!r}")
        return getattr(
            import_module("tailwatch.recorder" if name == "Recorder" else "tailwatch.digest"), name
        )
