"""Far tails, and moments that do not exist."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from cgbm_lgb.distributions import (
    Burr,
    Gamma,
    GeneralizedPareto,
    NegativeBinomial,
    Normal,
    PoissonInverseGaussian,
    Spliced,
    StudentT,
    Tweedie,
)


def heavy(name, index):
    """A distribution whose moments exist below the order ``index``."""
    if name == "generalized_pareto":
        return GeneralizedPareto().distribution(scale=2, shape=1 / index)
    if name == "burr":
        return Burr().distribution(scale=2, shape=2, tail=index / 2)
    if name == "student_t":
        return StudentT().distribution(location=1, scale=2, df=index)
    tail = {"tail_probability": 0.2, "tail_scale": 2, "tail_shape": 1 / index}
    return Spliced(threshold=3).distribution(body_median=1, body_sigma=1, **tail)


def area(function, start, end):
    """By a substitution that turns a power tail into an exponential one."""
    cuts = np.arcsinh([start, *[x for x in (-1e9, -30, 0, 3, 30, 1e9) if start < x < end], end])
    pieces = integrate.tanhsinh(
        lambda u: function(np.sinh(u)) * np.cosh(u), cuts[:-1], cuts[1:], minlevel=5
    )
    return pieces.integral.sum()


@pytest.mark.parametrize("name", ["generalized_pareto", "burr", "student_t", "spliced"])
@pytest.mark.parametrize("index", [0.4, 0.8, 1.0, 1.000001, 1.5, 2.0, 2.5])
def test_heavy_tails(name, index):
    dist = heavy(name, index)
    missing = np.nan if name == "student_t" and index <= 1 else np.inf
    for moment, order in ((dist.mean(), 1), (dist.var(), 2)):
        assert_array_equal(
            np.where(np.isfinite(moment), 0, moment), 0 if index > order else missing
        )
    assert_array_equal(np.isinf([dist.tvar(0.9), dist.layer(5, np.inf)]), index <= 1)
    for start, width in ((0.5, 1), (2, 1e3), (1e6, 1e6)):
        assert_allclose(dist.layer(start, width), area(dist.sf, start, start + width), rtol=1e-6)
    crps = area(lambda x: dist.cdf(x) ** 2, -1e40, 3) + area(lambda x: dist.sf(x) ** 2, 3, 1e40)
    assert_allclose(dist.crps(3), crps if index > 0.5 else np.inf, rtol=1e-6)


def test_a_remote_layer_keeps_its_digits():
    exponential = Gamma().distribution(mean=1, dispersion=1)
    assert_allclose(exponential.layer(100, 1), np.exp(-100) - np.exp(-101), rtol=1e-10)
    assert_allclose(exponential.tvar(1 - 1e-12), 1 + exponential.ppf(1 - 1e-12), rtol=1e-3)


def test_the_ends_of_limits_layers_and_levels():
    dist = Gamma().distribution(mean=2, dispersion=1)
    assert_allclose(dist.limited_mean([-1, 0, np.inf, np.nan]), [-1, 0, 2, np.nan])
    assert_allclose(
        dist.layer([-1, 0, 1, np.inf, np.nan], [np.inf, np.inf, 0, 1, 1]), [3, 2, 0, 0, np.nan]
    )
    assert_allclose(dist.tvar([0, 1, np.nan]), [2, np.inf, np.nan])
    assert_allclose(dist.crps([-1, 0, np.inf, np.nan]), [2, 1, np.inf, np.nan])
    assert_allclose(Normal().distribution(mean=2, sigma=1).tvar(0), 2)
    with pytest.raises(ValueError, match="width of 0 or more"):
        dist.layer(5, -1)


@pytest.mark.parametrize("family", [NegativeBinomial(), PoissonInverseGaussian()])
def test_crps_of_huge_counts_is_that_of_their_mixing_distribution(family):
    mixing = (
        stats.gamma(2, scale=0.5)
        if family.name == "negative_binomial"
        else stats.invgauss(0.5, scale=2)
    )
    expected = 1e7 * integrate.quad(lambda x: mixing.sf(x) ** 2, 0, np.inf)[0]
    assert_allclose(family.distribution(mean=1e7, size=2).crps(0), expected, rtol=1e-6)


def test_the_far_tail_of_a_summed_count():
    dist = PoissonInverseGaussian().distribution(mean=0.5, size=2)
    assert_allclose(dist.sf(60), np.exp(dist.logpdf(np.arange(61, 400))).sum(), rtol=1e-10)
    assert (dist.cdf(1e6), dist.sf(1e6)) == (1, 0)


@pytest.mark.parametrize("power", [1.01, 1.2, 1.5, 1.8, 1.98])
@pytest.mark.parametrize("dispersion", [1e-3, 0.03, 1, 1e4, 1e12])
def test_tweedie_against_its_series(power, dispersion):
    dist = Tweedie(power).distribution(mean=3.0, dispersion=dispersion)
    y = 3 * np.exp(np.linspace(-3, 3, 13) * min(dispersion, 1) ** 0.5)
    rate, shape = 3 ** (2 - power) / ((2 - power) * dispersion), (2 - power) / (power - 1)
    scaled = y * rate * shape / 3
    if power == 1.5:
        z = 2 * np.sqrt(rate * scaled)
        log_sum = np.log(z / 2 * special.i1e(z)) + z
    else:
        j = np.arange(1, 5 * rate + 2000)[:, None]
        terms = j * (np.log(rate) + shape * np.log(scaled)) - special.gammaln(j + 1)
        log_sum = special.logsumexp(terms - special.gammaln(j * shape), axis=0)
    assert_allclose(dist.logpdf(y), log_sum - rate - scaled - np.log(y), rtol=1e-9, atol=3e-8)
