"""The compiled steps and NumPy's build the very same digests."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailwatch.digest import Digests, Shape
from tailwatch.digest.memory_layout import MAX_CENTROIDS
from tailwatch.digest.shape import SCALES
from tailwatch.digest.steps import NUMPY_STEPS
from tailwatch.native import compiled_steps

LATENCIES = {
    "smooth": lambda random, count: random.lognormal(3, 1, count),
    "whole": lambda random, count: random.lognormal(3, 2, count).round(),
    "timeouts": lambda random, count: np.minimum(random.pareto(1, count), 30),
    "cliff": lambda random, count: random.normal(20, 1, count) + 900 * (random.random(count) < 0.002),
    "extremes": lambda random, count: (
        random.choice([-0.0, 0, 5e-324, 1, sys.float_info.max], count)
        * random.choice([1, *random.random(300)], count)
    ),
}
SHAPES = st.builds(Shape, st.sampled_from(SCALES), st.sampled_from([1, 5, 32]), st.sampled_from([1, 8, 64]))


def both_ways(batches, row_count, shape, cuts):
    """The bytes of each batch's digests, of their merge, and of that merged with them again."""
    results = []
    for steps in NUMPY_STEPS, compiled_steps():
        parts = [
            Digests.from_values(values, rows, row_count, shape, cuts, weights, steps)
            for values, rows, weights in batches
        ]
        for _ in range(2):
            parts.append(Digests.merge(parts, [range(row_count)] * len(parts), row_count, shape, steps))
        results.append([part.to_bytes() for part in parts])
    return results


@given(
    st.integers(0, 2**32),
    st.sampled_from(list(LATENCIES)),
    SHAPES,
    st.lists(st.tuples(st.sampled_from([0, 30, 400, 25_000]), st.booleans()), min_size=1, max_size=7),
    st.lists(st.sampled_from([(), (0.0,), (1.0, 20.0, 1e9)]), min_size=1, max_size=6),
)
def test_any_rows_give_the_same_bytes(seed, latencies, shape, sizes, cuts):
    random, batches = np.random.default_rng(seed), []
    for count, is_sampled in sizes:
        rows = np.append(range(len(cuts)), (random.zipf(2, count) + seed) % len(cuts))
        weights = random.choice([1, 3, 1000], len(rows)) if is_sampled else None
        batches.append((LATENCIES[latencies](random, len(rows)), rows, weights))
    plain, compiled = both_ways(batches, len(cuts), shape, cuts)
    assert compiled == plain


@pytest.mark.parametrize("rows", [[0], [0, 1]])
def test_a_row_with_too_many_centroids_is_coarsened_alike(rows):
    values = 2 ** np.random.default_rng(0).uniform(-500, 500, 60_000)
    batch = values, np.append(rows, np.zeros(len(values) - len(rows), int)), None
    plain, compiled = both_ways([batch], len(rows), Shape(cells_per_octave=1024), [()] * len(rows))
    assert compiled == plain
    digests = Digests.from_bytes(compiled[0])
    assert digests.sizes[0] <= MAX_CENTROIDS
    assert digests.heads["grid_bits"].tolist() == [4, 10][: len(rows)]


def test_counts_too_large_for_a_double_stay_in_their_row():
    """Uploads state their own counts, and the compiled loops check no index."""
    small = Digests.from_values(np.arange(400.0), np.arange(400) % 2, 2, Shape(compression=100), [(), ()])
    heads = small.heads.copy()
    heads["count"] *= 1 << 45
    large = Digests(heads, small.cuts, small.means, small.weights << 45, small.mixed)
    merged = Digests.merge([large] * 8, [[0, 1]] * 8, 2, Shape("k0"), compiled_steps())
    assert np.add.reduceat(merged.weights, merged.offsets[:-1]).tolist() == [1600 << 45] * 2
    assert merged.quantiles([0.5])[:, 0] == pytest.approx([200, 200], abs=10)
