"""Every compiled loop, and the only importer of Numba."""
