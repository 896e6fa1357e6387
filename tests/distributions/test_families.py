"""One suite for every family in the registry."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from cgbm_lgb.distributions import FAMILIES

# Parameters for three rows, and SciPy's distribution of the total over w units.
CASES = {
    "normal": (
        {"mean": [-3.0, 0.0, 500.0], "sigma": [0.1, 1.0, 40.0]},
        lambda w, mean, sigma: stats.norm(w * mean, np.sqrt(w) * sigma),
    ),
    "poisson": ({"mean": [0.05, 2.0, 300.0]}, lambda w, mean: stats.poisson(w * mean)),
    "negative_binomial": (
        {"mean": [0.1, 3.0, 200.0], "size": [0.5, 20.0, 1.5]},
        lambda w, mean, size: stats.nbinom(w * size, size / (size + mean)),
    ),
    "gamma": (
        {"mean": [0.2, 5.0, 3000.0], "dispersion": [3.0, 0.7, 0.01]},
        lambda w, mean, dispersion: stats.gamma(w / dispersion, scale=mean * dispersion),
    ),
}
EXPOSURE = np.array([0.5, 1.0, 3.0])
Q = np.array([[0.001], [0.1], [0.5], [0.93], [0.9999]])


@pytest.fixture(params=FAMILIES)
def family(request):
    return FAMILIES[request.param]()


@pytest.fixture
def values(family):
    return {name: np.array(value) for name, value in CASES[family.name][0].items()}


def test_distribution_against_scipy(family, values):
    dist = family.distribution(exposure=EXPOSURE, **values)
    oracle = CASES[family.name][1](EXPOSURE, **values)
    y = oracle.ppf(Q)
    assert_allclose(dist.ppf(Q), y, rtol=1e-10)
    assert_allclose(dist.logpdf(y), (oracle.logpmf if family.discrete else oracle.logpdf)(y))
    assert_allclose([dist.cdf(y), dist.sf(y)], [oracle.cdf(y), oracle.sf(y)], rtol=1e-10)
    assert_allclose([dist.mean(), dist.std()], [oracle.mean(), oracle.std()])


def test_ppf_inverts_cdf(family, values):
    dist = family.distribution(**values)
    y = dist.ppf(Q)
    if family.discrete:
        assert_array_equal(dist.ppf(dist.cdf(y)), y)
        assert (dist.cdf(y - 1) < Q).all()
    else:
        assert_allclose(dist.cdf(y) / Q, 1)


def test_samples_follow_the_cdf(family, values):
    dist = family.distribution(exposure=EXPOSURE, **values)
    y = dist.ppf(Q)
    shares = (dist.sample(40_000, 0)[:, None] <= y).mean(axis=0)
    assert_allclose(shares, dist.cdf(y), atol=0.01)


def test_gradient_against_finite_differences(family, values):
    y = family.distribution(**values).ppf(Q).ravel()
    values = {name: np.tile(value, len(Q)) for name, value in values.items()}
    for name, link in family.links.items():
        up, down = (
            family.logpdf(y, **values | {name: link.inverse(link(values[name]) + step)})
            for step in (1e-5, -1e-5)
        )
        gradient, _ = family.gradient(name, y, **values)
        assert_allclose(gradient, (down - up) / 2e-5, rtol=1e-6, atol=1e-7)


def test_information_is_the_variance_of_the_gradient(family, values):
    draws = family.distribution(**values).sample(100_000, 0)
    values = {name: np.tile(value, len(draws)) for name, value in values.items()}
    for name in family.parameters:
        gradient, information = np.reshape(
            family.gradient(name, draws.ravel(), **values), (2, -1, 3)
        )
        ratio = information.mean(axis=0) / gradient.var(axis=0)
        if name == "size":
            assert ((ratio > 0.3) & (ratio < 1.2)).all()  # A documented approximation.
        else:
            assert_allclose(ratio, 1, rtol=0.05)
