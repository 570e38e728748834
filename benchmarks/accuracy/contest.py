"""Gives every contender the bytes that Tailwatch took, rounded up, and the same merges."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.accuracy import sketches
from tailwatch.accuracy.exact import QUANTILES

TAIL = QUANTILES.index(0.999)


class Contender(NamedTuple):
    name: str
    measure: Callable
    size: int = 0  # a first guess at the setting that its bytes are in proportion to
    tunable: bool = True
    windows: int | None = None  # for one too slow to take them all
    merges_exactly: bool = False  # its result is the same with few merges, so every seed is cheap


class Score(NamedTuple):
    size_bytes: int
    value_errors: list[float]  # one for each of QUANTILES
    tail_rank_distance: float
    seeds: int = 1


def contenders(java):
    return [
        Contender("Dunning's t-digest", partial(java, "dunning"), 700),
        Contender("fastdigest", sketches.fast_digest, 200),
        Contender("DataSketches t-digest", sketches.datasketches_digest, 150),
        Contender("tdigest (clustering)*", sketches.clustering_digest, 50, tunable=False, windows=12),
        Contender("DDSketch", partial(java, "ddsketch"), 300, merges_exactly=True),
        Contender("HdrHistogram, 2 digits", partial(java, "hdr"), 2, tunable=False, merges_exactly=True),
        Contender("DataSketches KLL", sketches.datasketches_kll, 250),
        Contender("Greenwald-Khanna (Spark)", partial(java, "gk"), 30, tunable=False),
        Contender("Reservoir sample", sketches.reservoir, 1000),
        Contender("Prometheus default buckets", sketches.prometheus_buckets, tunable=False),
        Contender("Average of hosts' percentiles", sketches.averaged_percentiles, tunable=False),
    ]


def score(workload, size_bytes, estimates):
    exact = workload.exact
    errors = [float(exact.value_error(q, value)) for q, value in zip(QUANTILES, estimates, strict=True)]
    return Score(size_bytes, errors, exact.rank_distance(0.999, estimates[TAIL]))


def worst(scores):
    """Each figure at its worst, whichever seed that was."""
    sizes, errors, distances, _ = zip(*scores, strict=True)
    return Score(max(sizes), list(map(max, zip(*errors, strict=True))), max(distances), len(scores))


def compete(contender, workload, our_bytes):
    budget_bytes = math.ceil(our_bytes / 500) * 500
    size, judged = contender.size, workload
    if contender.tunable:
        size = round(size * budget_bytes / contender.measure(workload.with_few_merges, size)[0])
    if contender.merges_exactly:
        workload = workload.with_few_merges
    if contender.windows:
        judged = workload = workload.first_windows(contender.windows)
    return score(judged, *contender.measure(workload, size))
