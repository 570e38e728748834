"""What decides a digest's resolution: its scale function, its value grid and its cuts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import overload

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Cuts = tuple[float, ...]
"""Ascending values that no centroid spans, so that the count above each is exact."""

SCALES = ("tail", "k0", "k1", "k2", "k3")  # Stored by position: only ever append.
MAX_COMPRESSION = 1000
MAX_GRID_BITS = 10
MAX_CUTS = 1000


@dataclass(frozen=True)
class Shape:
    """The settings of a digest. A higher compression, or more cells, buys accuracy with bytes."""

    scale: str = "tail"
    compression: float = 32.0
    cells_per_octave: int = 8

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise ValueError(f"scale must be one of {', '.join(SCALES)}, not {self.scale!r}")
        if not 1 <= self.compression <= MAX_COMPRESSION:
            raise ValueError(f"compression must be from 1 to {MAX_COMPRESSION}, not {self.compression}")
        if self.cells_per_octave not in (1 << bits for bits in range(MAX_GRID_BITS + 1)):
            raise ValueError(
                f"cells_per_octave must be a power of two from 1 to {1 << MAX_GRID_BITS}, "
                f"not {self.cells_per_octave}"
            )

    @property
    def grid_bits(self) -> int:
        """How many leading bits of a value's mantissa name its cell."""
        return int(self.cells_per_octave).bit_length() - 1

    def k(self, share_above: Floats, count: Floats) -> Floats:
        """The scale function at q = 1 - share_above, where 0 is q = 0. A centroid spans about one unit."""
        if self.scale == "tail":
            # Independent of the count, so a host's digest is already as fine as any merge of it needs.
            k = share_above + 1e-6
            np.log(k, out=k)
            k *= -self.compression
            return k
        if self.scale == "k0":
            return self.compression / 2 * (1 - share_above)
        if self.scale == "k1":
            return self.compression / (2 * math.pi) * np.arccos(2 * share_above - 1)
        # k2 and k3 are infinite at both ends, so stop well inside the first and the last value.
        margin = 0.01 / count
        below, above = np.maximum(1 - share_above, margin), np.maximum(share_above, margin)
        growth = 4 * np.log(np.maximum(count / self.compression, 1))
        if self.scale == "k2":
            return self.compression / (growth + 24) * np.log(below / above / margin)
        folded = np.where(below <= 0.5, below, 0.25 / above)
        return self.compression / (growth + 21) * np.log(folded / margin)


def as_cuts(thresholds: Iterable[float]) -> Cuts:
    """Sort and check thresholds. Raises ValueError."""
    cuts = tuple(sorted({float(threshold) + 0.0 for threshold in thresholds}))
    if not all(0 <= cut < math.inf for cut in cuts):
        raise ValueError(f"thresholds must be finite and not negative, not {cuts}")
    if len(cuts) > MAX_CUTS:
        raise ValueError(f"a digest takes at most {MAX_CUTS} thresholds, not {len(cuts)}")
    return cuts


@overload
def rank(q: float, count: int) -> int: ...
@overload
def rank(q: float, count: Ints) -> Ints: ...
def rank(q: float, count: int | Ints) -> int | Ints:
    """The nearest rank, ceil(q * count) and at least 1, reading q as the decimal that it prints as."""
    numerator, denominator = _decimal_ratio(float(q))
    if not isinstance(count, np.ndarray):
        return max(1, -(-int(count) * numerator // denominator))
    if denominator >= 1 << 31:
        return np.array([rank(q, one) for one in count.tolist()], np.int64)
    whole, rest = np.divmod(count, denominator)
    ranks: Ints = np.maximum(1, whole * numerator - (-rest * numerator // denominator))
    return ranks


@lru_cache(maxsize=256)
def _decimal_ratio(q: float) -> tuple[int, int]:
    if not 0 <= q <= 1:
        raise ValueError(f"a quantile must be from 0 to 1, not {q}")
    return Fraction(repr(q)).as_integer_ratio()
