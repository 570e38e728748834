"""The two ways to measure how far an estimate is from the truth."""

import numpy as np

from tailwatch.digest import rank
from tailwatch.digest.arrays import Floats

QUANTILES = (0.5, 0.9, 0.99, 0.999, 0.9999)


class ExactQuantiles:
    """Every value, kept in order."""

    def __init__(self, values: Floats) -> None:
        self.values = np.sort(values)

    def quantile(self, q: float) -> float:
        return float(self.values[rank(q, len(self.values)) - 1])

    def value_error(self, q: float, estimate: float) -> float:
        """The difference as a share of the true quantile. Any miss of a true zero counts as 1."""
        truth = self.quantile(q)
        return abs(estimate - truth) / truth if truth else float(estimate != 0)

    def rank_distance(self, q: float, estimate: float) -> float:
        """How far q lies outside the range from the share below the estimate to the share at or below it."""
        below = int(self.values.searchsorted(estimate, "left")) / len(self.values)
        at_or_below = int(self.values.searchsorted(estimate, "right")) / len(self.values)
        return max(below - q, q - at_or_below, 0.0)
