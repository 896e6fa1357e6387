import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, signal, stats

from cgbm_lgb.distributions import Gamma, HurdlePoisson, LogNormal, NegativeBinomial, Poisson
from cgbm_lgb.pricing import Compound, CompoundSum


def poisson_gamma(rate, mean, dispersion, exposure=None, **terms):
    counts = Poisson().distribution(mean=rate, exposure=exposure)
    return Compound(counts, Gamma().distribution(mean=mean, dispersion=dispersion), **terms)


def test_gammas_of_one_scale_add_up_to_a_double_mixture():
    rates = np.array([[0.001, 0.1, 4.0], [0.002, 0.3, 2.0]])
    total = CompoundSum(
        {"a": poisson_gamma(rates[0], 50, 2), "b": poisson_gamma(rates[1], 300, 1 / 3)}
    )
    a, b = (own.ravel()[1:, None] for own in np.mgrid[:40, :40])
    chance = stats.poisson.pmf(a, rates[0]) * stats.poisson.pmf(b, rates[1])
    law = stats.gamma(0.5 * a + 3 * b, scale=100)
    for x in (5.0, 300.0, 1500.0):
        assert_allclose(total.sf(x), (chance * law.sf(x)).sum(axis=0), 1e-4)
        assert_allclose(np.exp(total.logpdf(x)), (chance * law.pdf(x)).sum(axis=0), 1e-3)
    assert_allclose((chance * law.sf(total.ppf(0.999))).sum(axis=0), 0.001, 2e-4)
    assert_allclose(total.cdf(0), np.exp(-rates.sum(axis=0)))
    assert_allclose(total.var(), (chance * law.moment(2)).sum(axis=0) - total.mean() ** 2)
    square = integrate.quad_vec(
        lambda x: (chance * law.sf(x)).sum(axis=0) ** 2, 0, 2e4, epsrel=1e-6
    )
    assert_allclose(total.crps(0), square[0], 2e-4)


@pytest.mark.parametrize("limit", [None, pytest.param(900.0, marks=pytest.mark.slow)])
def test_two_poisson_perils_with_one_severity_are_one_peril(limit):
    rates, terms = np.array([0.05, 1.5]), {"deductible": 100.0, "limit": limit}
    halves = {
        k: poisson_gamma(share * rates, 700, 1.5, **terms) for k, share in enumerate([0.3, 0.7])
    }
    total, whole = CompoundSum(halves), poisson_gamma(rates, 700, 1.5, **terms)
    x = np.array([[300.0], [800], [1000], [1600], [1599.99]])
    assert_allclose(total.sf(x), whole.sf(x), 2e-4, 1e-9)
    assert_allclose(total.limited_mean(x), whole.limited_mean(x), 1e-4)
    assert_allclose(total.logpdf(x[:4]), whole.logpdf(x[:4]), atol=2e-3)
    assert_allclose(total.ppf([[0.9], [0.999]]), whole.ppf([[0.9], [0.999]]), 3e-4)
    assert_allclose(total.crps(500), whole.crps(500), 1e-3)
    assert_allclose(total.total().ppf(0.99), whole.total().ppf(0.99), 3e-4)


@pytest.fixture(scope="module")
def mixed():
    """Other families, deductibles and limits in each peril. The second policy lacks one cover."""
    hurdle = HurdlePoisson()
    counts = hurdle.distribution(**dict.fromkeys(hurdle.parameters, np.full(2, 0.3)))
    spread = NegativeBinomial().distribution(mean=[0.5, 0.02], size=0.7)
    perils = {
        "glass": poisson_gamma(0.6, 300, 0.5, [1.0, 0.0], deductible=50, limit=350),
        "damage": Compound(spread, LogNormal().distribution(median=600, sigma=1), limit=1000),
        "liability": Compound(counts, Gamma().distribution(mean=900, dispersion=0.8)),
    }
    return CompoundSum(perils)


def on_whole_amounts(peril, row, size):
    """One policy's probabilities with each payment rounded, by direct convolution."""
    own = peril[row]
    low, high = own.policies.deductible[0], own.policies.limit[0]
    edges = low + np.arange(size)[:, None] + 0.5
    payment = np.diff(np.where(edges > high, 1, own.amounts.cdf(edges))[:, 0], prepend=0)
    result, power = np.zeros(size), np.eye(1, size)[0]
    for number in range(30):
        result += np.exp(own.counts.logpdf(number)) * power
        power = signal.fftconvolve(power, payment)[:size]
    return result


@pytest.mark.parametrize("row", [0, 1])
def test_limits_that_differ_by_peril_match_a_convolution(mixed, row):
    chances = np.eye(1, 4000)[0]
    for peril in mixed.perils.values():
        chances = signal.fftconvolve(chances, on_whole_amounts(peril, [row], 4000))[:4000]
    x, own = np.array([120, 299, 300, 600, 999, 1000, 1299, 1300, 1600, 2300, 3500]), mixed[[row]]
    assert_allclose(own.sf(x[:, None] + 0.5)[:, 0], 1 - chances.cumsum()[x], 2e-4)
    limited = np.cumsum(1 - chances.cumsum())[x - 1]
    assert_allclose(own.limited_mean(x[:, None])[:, 0], limited, 2e-4)


def test_a_sum_of_limits_is_a_point_mass_and_can_be_a_quantile(mixed):
    assert mixed.all_at_limit(np.array([1300.0, 1300.0])).tolist() == [True, False]
    assert mixed.all_at_limit(np.array([1299.0, 2000.0])).tolist() == [False, True]
    own, draws = mixed[[0]], mixed.sample(100_000, 0)
    mass = (np.abs(draws[:, 0] - 1300) < 1e-9).mean()
    assert np.exp(own.logpdf(1300)) == pytest.approx(mass, 0.2)
    assert own.cdf(1300) - own.cdf(1300 - 1e-6) == pytest.approx(np.exp(own.logpdf(1300)), 1e-3)
    assert own.ppf(own.cdf(1300) - mass / 2) == pytest.approx(1300, 1e-11)
    assert_allclose(mixed.std(), draws.std(axis=0), 0.03)
    assert_allclose(mixed.ppf(0.99), np.quantile(draws, 0.99, axis=0), 0.03)
    pairs = np.abs(draws - draws[::-1]).mean(axis=0)
    assert_allclose(mixed.crps(500), np.abs(draws - 500).mean(axis=0) - pairs / 2, 0.02)


@pytest.mark.slow
def test_a_portfolio_of_several_perils_matches_a_simulation():
    rng, n = np.random.default_rng(0), 3000
    risk, segment = rng.lognormal(0, 0.5, (2, n)), np.arange(n) % 2
    counts = NegativeBinomial().distribution(mean=0.02 * risk[1], size=0.5)
    claim = LogNormal().distribution(median=800 * risk[0], sigma=1.2)
    perils = {
        "glass": poisson_gamma(0.05 * risk[0], 300, 0.5, segment, limit=400),
        "liability": Compound(counts, claim, 100, 50_000),
    }
    policies = CompoundSum(perils)
    book = policies.total(segment)
    draws = book.sample(3000, 0)
    assert_allclose(book.mean(), np.bincount(segment, policies.mean()))
    assert_allclose(book.std(), draws.std(axis=0), 0.06)
    for level in (0.1, 0.5, 0.95):
        assert_allclose((draws <= book.ppf(level)).mean(axis=0), level, atol=0.025)
    alone = perils["liability"].total(segment)
    assert book.ppf(0.995)[0] == pytest.approx(alone.ppf(0.995)[0], 2e-4)
    # Independent totals convolve.
    x = np.linspace(0, 60_000, 241)
    glass = np.diff(perils["glass"].total(segment)[1].cdf(x[:, None])[:, 0])
    beyond = glass @ alone[1].sf(book.ppf(0.995)[1] - (x[1:, None] + x[:-1, None]) / 2)
    assert beyond == pytest.approx(0.005, 1e-3)
