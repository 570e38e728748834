"""Tailwatch. The names in `__all__` are its whole Python API; every submodule is private."""
