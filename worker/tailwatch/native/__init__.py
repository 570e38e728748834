"""Loops that Numba compiles. Importing it is slow, so import their modules only where they are needed."""

from functools import cache

from tailwatch.digest.steps import Steps


@cache
def compiled_steps() -> Steps:
    """For building digests. The first call compiles them, so make it before anything waits."""
    from tailwatch.native.digest_steps import CompiledSteps

    return CompiledSteps()
