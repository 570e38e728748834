"""Tailwatch's own accuracy targets, at default settings."""

from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.contest import TAIL
from benchmarks.accuracy.sketches import merge_hosts
from benchmarks.accuracy.workloads import CONTINUOUS, SYNTHETIC
from tailwatch import TDigest
from tailwatch.accuracy.exact import Exact

THRESHOLD_MS = 500.0
SWEEP = [*np.arange(50, 99) / 100, *np.arange(990, 999) / 1000, *np.arange(9990, 10_000) / 10_000]


class Target(NamedTuple):
    what: str
    limit: float
    measured: float
    form: str  # how to print either figure

    @property
    def met(self):
        return self.measured <= self.limit


def measure_targets(hours, scores):
    """`hours` has each data set's exact values and merged digest, and `scores` how that did."""
    pairs = [hours[name] for name in SYNTHETIC]
    tail_error = max(scores[name].value_errors[TAIL] for name in CONTINUOUS)
    true_ms, estimated_ms = (source.quantile(0.999) for source in hours["whole ms"])
    distance = max(scores[name].tail_rank_distance for name in CONTINUOUS)
    sweep_error = max(exact.value_error(q, hour.quantile(q)) for exact, hour in pairs for q in SWEEP)
    outside = sum(not _within_bounds(exact, hour, q) for exact, hour in pairs for q in SWEEP)
    random = np.random.default_rng(0)
    sizes = [len(TDigest(random.lognormal(3, 1, count)).to_bytes()) for count in (1000, 1_000_000)]
    return [
        Target("p99.9 value error", 0.01, tail_error, "{:.2%}"),
        Target("p99.9 value error, whole milliseconds", 1, abs(estimated_ms - true_ms), "{:.2g} ms"),
        Target("p99.9 rank distance", 20, distance * 1e6, "{:.1f} ppm"),
        Target(f"Value error at {len(SWEEP)} quantiles from p50 to p99.99", 0.02, sweep_error, "{:.2%}"),
        Target(f"Truth outside the bounds, in {len(pairs) * len(SWEEP)} answers", 0, outside, "{}"),
        Target("Wrong verdicts in 200 borderline windows", 0, _wrong_verdicts(random), "{}"),
        Target("Size of 1,000 lognormal values", 2000, sizes[0], "{:,} B"),
        Target("Size of 1,000,000", 5000, sizes[1], "{:,} B"),
        Target("Size of the merged hour", 6000, scores["lognormal"].size_bytes, "{:,} B"),
    ]


def _within_bounds(exact, digest, q):
    low, high = digest.quantile_bounds(q)
    return low <= exact.quantile(q) <= high


def _wrong_verdicts(random):
    """Each window's true p99.9 lies within three requests of the threshold."""
    wrong = 0
    for _ in range(200):
        values = random.lognormal(3, 1, 100_000)
        values *= THRESHOLD_MS / np.partition(values, (place := -101 + random.integers(-3, 4)))[place]
        digest = merge_hosts(np.split(values, 20), cuts=(THRESHOLD_MS,))
        breached = Exact(values).quantile(0.999) > THRESHOLD_MS
        by_count = digest.count_above(THRESHOLD_MS)[0] > 100
        wrong += by_count != breached or (digest.quantile(0.999) > THRESHOLD_MS) != breached
    return wrong
