import tracemalloc

import numpy as np
import pytest

from tailwatch.accuracy.exact import QUANTILES, ExactQuantiles
from tailwatch.accuracy.spot_check import MAX_WINDOWS, SpotCheck
from tailwatch.digest import Digests, Shape
from tailwatch.model.series import Series

SERIES = [Series("a"), Series("b")]


def flush(check, start_ms, series, values, distortion=1.0):
    rows = np.arange(len(values)) % len(series)
    digested = values * np.where(rows == series.index(Series("b")), distortion, 1)
    digests = Digests.from_values(digested, rows, len(series), Shape(), [()] * len(series))
    check.observe(start_ms, series, digests, values, rows)


def test_rank_distance_is_zero_across_ties_and_otherwise_to_the_nearer_end():
    exact = ExactQuantiles(np.array([1.0, 2, 2, 2, 3]))
    assert [exact.rank_distance(q, 2) for q in (0.2, 0.5, 0.8)] == [0, 0, 0]
    assert exact.rank_distance(0.9, 2) == pytest.approx(0.1)
    assert exact.rank_distance(0.5, 2.5) == pytest.approx(0.3)
    assert exact.value_error(0.5, 2.5) == 0.25


def test_the_sample_rotates_and_a_faulty_digest_shows():
    check, random = SpotCheck(Shape()), np.random.default_rng(1)
    for start_ms in 0, 10_000:
        for series in SERIES, SERIES[::-1], SERIES:
            flush(check, start_ms, series, random.lognormal(3, 1, 10_000), distortion=1.5)
    assert check.finish(0) == []
    sound, faulty = check.finish(10_000), check.finish(20_000)
    assert [error.quantile for error in sound] == list(QUANTILES)
    assert 0 < max(error.value_error for error in sound) < 0.01
    assert [error.value_error for error in faulty] == pytest.approx([0.5] * len(QUANTILES), abs=0.02)
    assert faulty[0].rank_distance > 0.1
    assert check.finish(20_000) == []


def test_memory_is_bounded_when_nothing_finishes():
    check, values = SpotCheck(Shape()), np.random.default_rng(1).lognormal(3, 1, 100_000)
    tracemalloc.start()
    for number in range(80):
        flush(check, number % 8, [Series("b")], values)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 12e6
    assert len(check.finish(8)) == MAX_WINDOWS * len(QUANTILES)
