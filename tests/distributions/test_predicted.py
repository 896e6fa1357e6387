import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from cgbm_lgb.distributions import BivariateNormal, Gamma, NegativeBinomial, Normal, Poisson


@pytest.fixture
def dist():
    return Normal().distribution(mean=[0.0, 10.0, 20.0], sigma=2.0)


def test_arguments_broadcast_against_the_rows(dist):
    column = np.array([[0.1], [0.9]])
    assert_allclose(dist.ppf(column), stats.norm([0, 10, 20], 2).ppf(column))
    assert_allclose(dist.cdf([0, 10, 20]), 0.5)
    with pytest.raises(ValueError, match=r"shape \(2,\) does not fit 3 rows"):
        dist.ppf([0.1, 0.9])


def test_slicing(dist):
    assert_array_equal(dist[1:].mean(), [10, 20])
    assert_array_equal(dist[-1].mean(), [20])
    assert_array_equal(dist[np.array([True, False, True])].mean(), [0, 20])
    assert dist[1].cdf([8, 10, 12]).shape == (3,)
    assert dist[:0].ppf(0.5).shape == (0,)


def test_interval_is_equal_tailed(dist):
    assert_allclose(dist.interval(0.9), stats.norm([0, 10, 20], 2).interval(0.9))


def test_samples_repeat_with_their_seed(dist):
    assert dist.sample(5, random_state=3).shape == (5, 3)
    assert_array_equal(dist.sample(5, random_state=3), dist.sample(5, random_state=3))
    assert not np.array_equal(dist.sample(5, 3), dist.sample(5, np.random.RandomState(4)))


def test_outside_the_support():
    y = [-np.inf, -1, 0.5, np.inf, np.nan]
    counts = Poisson().distribution(mean=2.0)
    assert_array_equal(counts.logpdf(y), [-np.inf] * 4 + [np.nan])
    assert_allclose(counts.cdf(y), [0, 0, np.exp(-2), 1, np.nan])
    assert_array_equal(counts.ppf([0, 1, np.nan]), [0, np.inf, np.nan])
    assert_array_equal(Gamma().distribution(mean=1, dispersion=1).sf([-1, 0, np.inf]), [1, 1, 0])


@pytest.mark.parametrize("size", [1e9, 1e14, 1e30])
def test_a_huge_size_gives_the_poisson(size):
    dist, limit = NegativeBinomial().distribution(mean=0.3, size=size), stats.poisson(0.3)
    k = np.arange(8)
    assert_allclose(dist.logpdf(k), limit.logpmf(k), atol=1e-7)
    assert_allclose(dist.sf(k), limit.sf(k), rtol=1e-6)
    assert_array_equal(dist.ppf([0.5, 0.9, 0.9999]), limit.ppf([0.5, 0.9, 0.9999]))


def test_the_crps_of_small_counts_is_exact_and_takes_few_transforms():
    class Counting(NegativeBinomial):
        def log_pgf(self, d, mean, size):
            work.append(len(d))
            return super().log_pgf(d, mean, size)

    mean, size = (a.ravel() for a in np.meshgrid([1e-4, 0.05, 0.3, 1, 3], [0.01, 0.3, 1, 50]))
    work, dist = [], Counting().distribution(mean=mean, size=size)
    beyond = stats.nbinom.sf(np.arange(9000)[:, None], size, size / (size + mean))
    assert_allclose(dist.crps(0), (beyond**2).sum(axis=0), 1e-8)
    work.clear()
    dist[(mean < 0.1) & (size > 0.1)].crps(0)
    assert sum(work) <= 20 * 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Normal().distribution(mean=0), "has the parameters"),
        (lambda: Normal().distribution(mean=0, sigma=-1), "'sigma' must be positive"),
        (lambda: Poisson().distribution(mean=1, exposure=-1), "exposure must be"),
        (lambda: Poisson().distribution(mean=1).ppf(99), "between 0 and 1, but got 99"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_pair_is_sampled_jointly_and_priced_by_margin():
    values = {"mean_1": [0, 1], "mean_2": 5, "sigma_1": 1, "sigma_2": 3, "correlation": [0.5, -0.8]}
    dist = BivariateNormal().distribution(exposure=2, **values)
    assert_allclose(dist[1].cov(), [[[2, -4.8], [-4.8, 18]]])
    assert_allclose(np.cov(dist.sample(50_000, 0)[:, 1].T), dist.cov()[1], rtol=0.03)
    assert_allclose(dist.ppf(0.5), [[0, 10], [2, 10]])
