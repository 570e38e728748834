"""What must hold for any values, settings and merge tree."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.accuracy.workloads import synthetic, tailwatch_hour
from tailwatch.digest import Digests, Shape, TDigest, rank
from tailwatch.digest.arrays import offsets_of, spans_holding
from tailwatch.digest.shape import SCALES, as_cuts
from tailwatch.digest.sorting import sort_in_rows
from tailwatch.digest.steps import NUMPY_STEPS

QS = [0, 0.001, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999, 0.9999, 1]
THRESHOLDS = [0.0, 1e-320, 0.1, 17.0, 20.3, 32.0, 500.0, 1e300]
GENERATORS = [
    lambda random, n: random.lognormal(3, 1, n),
    lambda random, n: random.lognormal(3, 1, n).round(),
    lambda random, n: np.minimum(random.pareto(1, n), 17.0),
    lambda random, n: random.choice([-0.0, 0.0, 5e-324, 20.3, 1.7e308], n),
    lambda random, n: random.integers(0, 5000, n).view(np.float64),  # subnormals
    lambda random, n: random.integers(0, 0x7FF << 52, n).view(np.float64),  # every magnitude
    lambda random, n: random.uniform(1e308, 1.79e308, n),
    # A few last places either side of cuts and of cell edges.
    lambda random, n: (random.choice(THRESHOLDS[2:], n).view(np.int64) + random.integers(-40, 40, n)).view(
        float
    ),
]
shapes = st.builds(Shape, st.sampled_from(SCALES), st.sampled_from([1, 3, 32]), st.sampled_from([1, 8, 128]))
leaves = st.tuples(
    st.sampled_from(GENERATORS),
    st.sampled_from([3, 10, 300, 3000]),
    st.integers(0, 1000),
    shapes,
    st.lists(st.lists(st.sampled_from(THRESHOLDS), max_size=8).map(as_cuts), min_size=3, max_size=3),
)
trees = st.recursive(
    leaves, lambda tree: st.tuples(st.lists(tree, min_size=1, max_size=4), shapes), max_leaves=8
)


def grow(tree):
    """Three digests, and the values in each."""
    if len(tree) == 2:
        parts, values = zip(*map(grow, tree[0]), strict=True)
        merged = Digests.merge(parts, [range(3)] * len(parts), 3, tree[1])
        return merged, [np.concatenate(row) for row in zip(*values, strict=True)]
    generate, size, seed, shape, cuts = tree
    random = np.random.default_rng(seed)
    values, rows = generate(random, size), np.r_[0:3, random.choice(3, size - 3, p=[0.8, 0.17, 0.03])]
    return Digests.from_values(values, rows, 3, shape, cuts), [values[rows == row] for row in range(3)]


@pytest.mark.filterwarnings("error")
@given(trees)
def test_true_and_estimated_quantiles_lie_within_the_bounds(tree):
    digests, values = grow(tree)
    assert digests.count.tolist() == [len(row) for row in values]
    assert digests.min.tolist() == [row.min() for row in values]
    assert digests.max.tolist() == [row.max() for row in values]
    for q, estimates in zip(QS, digests.quantiles(QS).T, strict=True):
        low, high = digests.quantile_bounds(q)
        truth = np.array([np.sort(row)[rank(q, len(row)) - 1] for row in values])
        assert ((low <= truth) & (truth <= high)).all()
        assert ((low <= estimates) & (estimates <= high)).all()
        width = 0.5 ** digests.heads["grid_bits"]
        assert ((high - low <= low * width) | (low < 1e-300)).all()
    assert (np.diff(digests.quantiles(np.linspace(0, 1, 257))) >= 0).all()


@pytest.mark.filterwarnings("error")
@given(trees)
def test_counts_above_lie_within_the_bounds_and_are_exact_at_cuts(tree):
    digests, values = grow(tree)
    for threshold in [*THRESHOLDS, -1.0, np.inf, *values[0][:3], values[1].min(), values[2].max()]:
        for row, (at_least, at_most) in enumerate(zip(*digests.count_above(threshold), strict=True)):
            assert at_least <= (values[row] > threshold).sum() <= at_most
            assert at_least == at_most or threshold not in digests.cuts[row]


@pytest.mark.filterwarnings("error")
@given(trees)
def test_both_encodings_are_lossless(tree):
    digests, _ = grow(tree)
    from_rows, faults = Digests.from_row_bytes(digests.row_bytes())
    assert faults == {}
    for restored in from_rows, Digests.from_bytes(digests.to_bytes()):
        assert restored.cuts == digests.cuts
        for column in "heads", "means", "weights", "mixed":
            assert getattr(restored, column).tobytes() == getattr(digests, column).tobytes()
    assert len(digests.to_bytes()) <= digests.nbytes
    assert len(digests.take([1]).to_bytes()) <= digests.row_nbytes[1]


@given(st.lists(leaves, min_size=3, max_size=3))
def test_a_merge_gives_the_same_bytes_in_any_order(three_leaves):
    parts = [grow(leaf)[0] for leaf in three_leaves]
    merged = {Digests.merge(order, [[0, 1, 0]] * 3, 2, Shape()).to_bytes() for order in permutations(parts)}
    assert len(merged) == 1


@given(leaves)
def test_a_row_is_the_same_alone_as_in_a_batch(leaf):
    digests, values = grow(leaf)
    for row, blob in enumerate(digests.row_bytes()):
        alone = Digests.from_values(values[row], [0] * len(values[row]), 1, leaf[3], [leaf[4][row]])
        assert alone.row_bytes() == [blob]


@pytest.mark.parametrize("shape", [Shape(), Shape("tail", 1000, 1024)])
def test_values_of_every_magnitude_stay_under_400_kb_and_within_bounds(shape):
    values = GENERATORS[5](np.random.default_rng(1), 150_000)
    halves = Digests.from_values(values, np.arange(len(values)) % 2, 2, shape, [(), ()])
    digests = Digests.merge([halves], [[0, 0]], 1, shape)
    assert max(digests.nbytes, halves.row_nbytes.max(), len(digests.row_bytes()[0])) < 400_000
    low, high = digests.quantile_bounds(0.5)
    assert low[0] <= np.sort(values)[74_999] <= high[0]


@pytest.mark.parametrize("row_count", [1, 2, 70_000])
def test_keys_that_differ_only_in_their_last_bits_are_sorted(row_count):
    random = np.random.default_rng(row_count)
    keys = (random.integers(0, 4, 5000) << 60 | random.integers(0, 1 << 16, 5000)).view(np.uint64)
    rows = random.choice([0, row_count - 1], 5000)
    order, in_order = sort_in_rows(keys, rows, row_count)
    expected = np.lexsort((keys, rows))
    assert (in_order.tolist(), rows[order].tolist()) == (keys[expected].tolist(), rows[expected].tolist())
    assert (keys[order] == in_order).all()


@given(st.lists(st.sampled_from([1, 2, 63, 64, 65, 500]), min_size=1), st.sampled_from([1, 7, 1000]))
def test_each_position_is_found_in_its_span(sizes, step):
    positions = np.arange(sum(sizes))[::-step]
    found = spans_holding(offsets_of(np.array(sizes)), positions)
    assert found.tolist() == np.arange(len(sizes)).repeat(sizes)[positions].tolist()


def test_ranks_have_no_floating_point_slips():
    assert 0.07 * 100 > 7
    assert [rank(0.07, 100), rank(0.999, 1000), rank(0.999, 1001), rank(0, 9), rank(1, 9)] == [
        7,
        999,
        1000,
        1,
        9,
    ]
    counts = np.array([1, 100, 1000, 10**18 + 1])
    for q in 0, 0.07, 0.999, 1 / 3, 1:
        assert rank(q, counts).tolist() == [rank(q, count) for count in counts.tolist()]


def test_a_merge_too_large_for_one_chunk_gives_each_row_its_own_parts():
    random = np.random.default_rng(1)
    parts = Digests.from_values(
        random.lognormal(3, 1, 120_000), np.arange(120_000) % 1200, 1200, Shape(), [()] * 1200
    )
    targets = random.permutation(np.arange(1200) % 40)
    assert len(parts.means) > 2 * NUMPY_STEPS.chunk_centroids
    one_by_one = [Digests.merge([parts.take(targets == row)], [[0] * 30], 1, Shape()) for row in range(40)]
    assert (
        Digests.merge([parts], [targets], 40, Shape()).to_bytes()
        == Digests.concatenate(one_by_one).to_bytes()
    )


@pytest.mark.parametrize("seed", [14, 17, 18])
def test_requests_cut_off_by_a_timeout_do_not_end_up_in_one_centroid(seed):
    random, hour, timed_out = np.random.default_rng(seed), TDigest(), 0
    for _ in range(360):
        late = 3000 + random.exponential(2, random.poisson(6))
        hour.merge(TDigest(np.append(random.lognormal(3, 1, 3000), late)))
        timed_out += len(late)
    means, weights, *_ = hour.centroids()
    assert weights[means > 3000].max() < timed_out / 4


def test_an_hour_with_timeouts_is_close_just_below_them():
    hour = synthetic("timeout", seed=7)
    assert hour.exact.value_error(0.997, tailwatch_hour(hour).quantile(0.997)) < 0.02
