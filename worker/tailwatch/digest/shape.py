"""What decides a digest's resolution: its scale function, its value grid and its cuts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, overload

import numpy as np

from tailwatch.digest.arrays import Floats, Ints, offsets_of, ranges

Cuts = tuple[float, ...]
"""Ascending values that no centroid spans, so that the count above each is exact."""

SCALES = ("tail", "k0", "k1", "k2", "k3")  # Stored by position: only ever append.
MAX_COMPRESSION = 1000
MAX_GRID_BITS = 10
MAX_CUTS = 1000
_TAIL_FLOOR = 1e-6  # The tail scale stops narrowing here, which bounds its size.


class Band(NamedTuple):
    """Quantiles between which centroids also keep to a finer grid. No bound relies on that."""

    low: float
    high: float
    extra_grid_bits: int
    least_count: int  # A digest of fewer values does without it.


# The scale narrows centroids in rank, which leaves them wide where values are sparse: before a cliff, or in
# a heavy tail. A band is wide enough for its quantile to drift as digests merge. Below its least count, its
# values are among the few dozen largest, which stay single anyway.
# The first keeps a centroid narrow that forms while there are few values, and later drifts toward p99.9.
P99_BAND = Band(0.985, 0.998, 2, least_count=10_000)
P999_BAND = Band(0.998, 0.99993, 4, least_count=10_000)
P9999_BAND = Band(0.99985, 0.99995, 6, least_count=100_000)
BANDS = (P99_BAND, P999_BAND, P9999_BAND)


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

    def k_range(self, count: Floats) -> Floats:
        """After how many units of the scale function each of the rest of `count` values stands alone."""
        if self.scale == "tail":
            # A unit spans one value where `compression` of them are left.
            left = np.maximum(self.compression / count, 0.5 / count + _TAIL_FLOOR)
            return np.log((1 + _TAIL_FLOOR) / left) * self.compression
        if self.scale in ("k0", "k1"):
            return np.full(len(count), self.compression / 2)
        return np.asarray(2 * np.log(2 * count) / self._steepness(count))

    def q_at(self, k: Floats, count: Floats) -> Floats:
        """The inverse of the scale function, with k = 0 at the first value. A centroid spans one unit."""
        if self.scale == "tail":
            # k = -c ln(1 + floor - q) ignores the count, so a host's digest is as fine as any merge needs.
            return -(1 + _TAIL_FLOOR) * np.expm1(k * (-1 / self.compression))
        if self.scale == "k0":
            return k * (2 / self.compression)
        if self.scale == "k1":
            return np.sin(math.pi * np.minimum(k / self.compression, 0.5)) ** 2
        odds = np.exp(k * self._steepness(count)) / (2 * count)
        if self.scale == "k2":
            return odds / (1 + odds)
        return np.where(odds <= 1, odds / 2, 1 - 0.5 / odds)

    def half_units(self, counts: Floats) -> tuple[Ints, Floats, Ints]:
        """For each count its number of half units, which is even; `q_at` them; and where its own start."""
        steps = 2 * np.ceil(self.k_range(counts)).astype(np.int64) + 2
        if self.scale == "tail":  # It ignores the count, so all share one table.
            return steps, self.q_at(np.arange(steps.max()) / 2, counts), np.zeros_like(steps)
        return steps, self.q_at(ranges(0, steps) / 2, counts.repeat(steps)), offsets_of(steps)[:-1]

    def _steepness(self, count: Floats) -> Floats:
        """Dunning's normalizer for k2 and k3, which keeps their size all but independent of the count."""
        growth: Floats = 4 * np.log(np.maximum(count / self.compression, 1))
        return (growth + (24 if self.scale == "k2" else 21)) / self.compression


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
    whole = count // denominator  # NumPy has a fast path for this, but not for `divmod`.
    rest = count - whole * denominator
    ranks: Ints = np.maximum(1, whole * numerator - (-rest * numerator // denominator))
    return ranks


@lru_cache(maxsize=256)
def _decimal_ratio(q: float) -> tuple[int, int]:
    if not 0 <= q <= 1:
        raise ValueError(f"a quantile must be from 0 to 1, not {q}")
    return Fraction(repr(q)).as_integer_ratio()
