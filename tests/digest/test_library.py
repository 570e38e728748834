"""TDigest as its users call it."""

import math
import pickle

import numpy as np
import pytest

from tailwatch import TDigest
from tailwatch.accuracy.exact import ExactQuantiles
from tailwatch.digest.shape import SCALES

VALUES = np.random.default_rng(1).lognormal(3, 1, 100_000)
EXACT = ExactQuantiles(VALUES)


def test_single_values_arrays_and_weights_all_count():
    digest = TDigest()
    digest.add(1)
    digest.add(np.float32(2))
    digest.add([3, 4])
    digest.add(5, 3)
    digest.add([7, 6, 99], [1, 2, 0])
    assert (digest.count, digest.sum, digest.min, digest.max) == (10, 44, 1, 7)
    assert [column.tolist() for column in digest.centroids()] == [
        [1, 2, 3, 4, 5, 6, 7],
        [1, 1, 1, 1, 3, 2, 1],
    ]


@pytest.mark.parametrize("weights", [-1, 0.5, math.nan, math.inf, 2.0**60, [1, 2, 3]])
def test_bad_weights_add_nothing(weights):
    digest = TDigest([1])
    with pytest.raises(ValueError, match="weights"):
        digest.add([1, 2], weights)
    assert digest.count == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"scale": "k9"},
        {"compression": 0},
        {"compression": math.nan},
        {"cells_per_octave": 6},
        {"cuts": [math.nan]},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match="must be"):
        TDigest(**settings)


@pytest.mark.parametrize("q", [-0.1, 99.9, math.nan])
def test_a_quantile_outside_zero_to_one_is_refused(q):
    with pytest.raises(ValueError, match="from 0 to 1"):
        TDigest([1]).quantile(q)


def test_an_empty_digest_answers_nan_and_keeps_its_settings_in_bytes():
    digest = TDigest.from_bytes(TDigest(scale="k2", cuts=[5]).to_bytes())
    answers = digest.quantile(0.5), digest.cdf(1), digest.trimmed_mean(0, 1), digest.min
    assert np.isnan([*answers, *digest.quantile_bounds(0.5)]).all()
    assert (digest.count, digest.sum, digest.count_above(0)) == (0, 0, (0, 0))
    digest.add(VALUES)
    assert digest.to_bytes() == TDigest(VALUES, scale="k2", cuts=[5]).to_bytes()


def test_the_cdf_is_close_everywhere_and_exact_at_a_cut():
    digest = TDigest(VALUES, cuts=[123.4])
    assert digest.cdf(123.4) == (VALUES <= 123.4).mean()
    assert [digest.cdf(value) for value in (-1, 0, VALUES.max(), math.inf)] == [0, 0, 1, 1]
    for value in 3, 21, 100, 450:
        assert digest.cdf(value) == pytest.approx((value >= VALUES).mean(), abs=5e-4)
    assert [TDigest([1, 2, 2, 3]).cdf(value) for value in (1, 1.9, 2)] == [0.25, 0.25, 0.75]


def test_the_trimmed_mean_leaves_out_the_ends():
    assert TDigest([1, 2, 3, 1000]).trimmed_mean(0.25, 0.75) == 2.5
    assert TDigest(VALUES).trimmed_mean(0.1, 0.9) == pytest.approx(
        EXACT.values[10_000:90_000].mean(), rel=1e-3
    )
    with pytest.raises(ValueError, match="low < high"):
        TDigest([1]).trimmed_mean(0.9, 0.1)


def test_digests_of_different_settings_merge_and_keep_their_common_cuts():
    fine = TDigest(VALUES[::2], compression=200, cells_per_octave=128, cuts=[100, 250])
    coarse = TDigest(VALUES[1::2], compression=100, scale="k1", cuts=[250, 300])
    before = coarse.to_bytes()
    fine.merge(coarse)
    assert (fine.cuts, fine.count, coarse.to_bytes()) == ((250,), len(VALUES), before)
    assert fine.count_above(250) == ((VALUES > 250).sum(),) * 2
    assert EXACT.value_error(0.999, fine.quantile(0.999)) < 0.01


def test_each_scale_spends_its_centroids_where_it_should():
    values = np.linspace(9.1, 9.5, 100_000)  # All in one cell of the grid.
    weights = {scale: TDigest(values, scale=scale, compression=100).centroids()[1] for scale in SCALES}
    assert [len(weights["k0"]), len(weights["k1"])] == pytest.approx([50, 50], abs=2)
    assert weights["k1"][-5:].sum() < weights["k0"][-5:].sum() / 2
    assert weights["k2"][[0, -1]].tolist() == weights["k3"][[0, -1]].tolist() == [1, 1]
    assert np.sort(weights["k2"])[-2:].sum() < np.sort(weights["k3"])[-2:].sum()
    assert weights["tail"][0] > 500
    assert weights["tail"][-100:].max() == 1


def test_a_fine_grid_bounds_every_quantile_within_one_percent():
    digest = TDigest(VALUES, cells_per_octave=128)
    for q in 0.01, 0.5, 0.99:
        low, high = digest.quantile_bounds(q)
        assert low <= EXACT.quantile(q) <= high < 1.01 * low


@pytest.mark.parametrize("slow_share", [0, 0.0009, 0.00098, 0.00102])
def test_p999_survives_merging_beside_a_cliff(slow_share):
    values = VALUES.copy()
    values[: round(slow_share * len(values))] += 5000
    exact, total = ExactQuantiles(values), TDigest()
    for window in np.split(np.random.default_rng(2).permutation(values), 20):
        total.merge(TDigest().merge(*map(TDigest, np.split(window, 5))))
    assert exact.value_error(0.999, total.quantile(0.999)) < 0.005
    assert exact.rank_distance(0.999, total.quantile(0.999)) <= 20e-6


def worst_error_near_the_median(digest, values):
    exact = ExactQuantiles(values)
    return max(exact.value_error(q, digest.quantile(q)) for q in np.linspace(0.3, 0.7, 101))


def test_merging_one_window_after_another_does_not_smear_the_centroids():
    windows = VALUES.reshape(100, -1) * (1 + 0.2 * np.sin(np.arange(100) / 10))[:, None]
    hour = TDigest()
    for window in windows:
        hour.merge(TDigest(window))
    assert worst_error_near_the_median(hour, windows.ravel()) < 0.01


def test_like_centroids_of_many_hosts_are_not_cut_apart():
    hosts = np.random.default_rng(1).lognormal(3, 2, (20, 50_000))
    assert worst_error_near_the_median(TDigest().merge(*map(TDigest, hosts)), hosts.ravel()) < 0.01


def test_sizes_stay_small():
    assert len(TDigest(VALUES[:1000]).to_bytes()) <= 2000
    assert len(TDigest(np.random.default_rng(1).lognormal(3, 1, 10**6)).to_bytes()) <= 5000


def test_a_digest_can_be_pickled():
    digest = TDigest(VALUES)
    digest.add(1)
    assert pickle.loads(pickle.dumps(digest)).to_bytes() == digest.to_bytes()
