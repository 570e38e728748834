"""Tailwatch. The names in `__all__` are its whole Python API; every submodule is private."""

from tailwatch.digest import InvalidDigest, TDigest
from tailwatch.recorder import Recorder

__all__ = ["InvalidDigest", "Recorder", "TDigest"]
