import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from cgbm_lgb import distributions as d
from cgbm_lgb.pricing import Compound

COUNTS = {
    "poisson": d.Poisson().distribution(mean=1.5),
    "negative_binomial": d.NegativeBinomial().distribution(mean=0.8, size=0.6),
    "poisson_inverse_gaussian": d.PoissonInverseGaussian().distribution(mean=0.8, size=1.5),
    "binomial": d.Binomial().distribution(mean=0.7, exposure=4),
    "zero_inflated_poisson": d.ZeroInflatedPoisson().distribution(mean=2, zero_probability=0.6),
    "zero_inflated_negative_binomial": d.ZeroInflatedNegativeBinomial().distribution(
        mean=1, size=2, zero_probability=0.3
    ),
    "hurdle_poisson": d.HurdlePoisson().distribution(claim_rate=1.2, count_rate=0.4),
}
AMOUNTS = {
    "gamma": d.Gamma().distribution(mean=1000, dispersion=1.5),
    "inverse_gaussian": d.InverseGaussian().distribution(mean=1000, dispersion=1e-3),
    "lognormal": d.LogNormal().distribution(median=700, sigma=1.2),
    "weibull": d.Weibull().distribution(scale=900, shape=0.8),
    "generalized_pareto": d.GeneralizedPareto().distribution(scale=700, shape=0.3),
    "burr": d.Burr().distribution(scale=900, shape=2, tail=1.6),
    "beta_prime": d.BetaPrime().distribution(mean=1000, precision=1.5),
    "spliced": d.Spliced(threshold=1500).distribution(
        body_median=700, body_sigma=0.8, tail_probability=0.15, tail_scale=900, tail_shape=0.2
    ),
    "tweedie": d.Tweedie(1.4).distribution(mean=1000, dispersion=60),
    "zero_adjusted_gamma": d.ZeroAdjustedGamma().distribution(
        claim_rate=1.5, severity=1000, dispersion=0.7
    ),
}
LEVELS = np.array([[0.01], [0.5], [0.97], [0.9995]])


def by_convolution(counts, amounts, deductible, limit, step, size=2**12):
    """The total's masses on a lattice, from payments rounded to it, adding one claim at a time."""
    edges = (np.arange(size) + 0.5) * step + deductible
    payment = np.diff(np.where(edges < limit, amounts.cdf(edges[:, None])[:, 0], 1), prepend=0)
    transform = np.fft.rfft(payment, 2 * size)
    total, power = np.zeros(size), np.eye(1, size)[0]
    for chance in np.exp(counts.logpdf(np.arange(60)[:, None]))[:, 0]:
        total += chance * power
        power = np.fft.irfft(np.fft.rfft(power, 2 * size) * transform)[:size]
    return total


def assert_matches_convolution(counts, amounts, deductible, limit, pooled=False):
    total = Compound(counts, amounts, deductible, limit)
    total = total.total() if pooled else total
    step, points = 2.0, np.array([200, 700, 1100, 2100, 3900])
    sf = 1 - by_convolution(counts, amounts, deductible, limit, step).cumsum()
    assert_allclose(total.sf((points[:, None] + 0.5) * step)[:, 0], sf[points], 2e-4, 2e-6)
    limited = step * sf.cumsum()[points - 1]
    assert_allclose(total.limited_mean(points[:, None] * step)[:, 0], limited, 1e-4)


@pytest.mark.parametrize("dispersion", [0.05, 1.0, 4.0])
@pytest.mark.parametrize("way", ["mixture", "series", "portfolio"])
def test_poisson_with_gamma_is_tweedie(dispersion, way):
    rate = np.array([1e-3, 0.05, 1, 5, 40, 3000])
    power, mean = (1 + 2 * dispersion) / (1 + dispersion), 1000 * rate
    tweedie = d.Tweedie(power).distribution(
        mean=mean, dispersion=mean ** (2 - power) / ((2 - power) * rate)
    )
    total = Compound(
        d.Poisson().distribution(mean=rate),
        d.Gamma().distribution(mean=1000, dispersion=dispersion),
        limit=1e13 if way == "series" else None,
    )
    total = total.total(np.arange(6)) if way == "portfolio" else total
    x = tweedie.ppf(LEVELS)
    for method, argument in [("ppf", LEVELS), ("tvar", LEVELS), ("sf", x), ("crps", x)]:
        assert_allclose(getattr(total, method)(argument), getattr(tweedie, method)(argument), 1e-4)
    assert_allclose(total.layer(x, 500), tweedie.layer(x, 500), 1e-4)
    assert_allclose(total.logpdf(x), tweedie.logpdf(x), atol=1e-3)
    assert_allclose([total.mean(), total.var()], [tweedie.mean(), tweedie.var()], 1e-9)


@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.parametrize("terms", [(0, np.inf), (300, 2300)])
def test_every_count_family_matches_a_convolution(name, terms):
    assert_matches_convolution(COUNTS[name], AMOUNTS["inverse_gaussian"], *terms)
    assert_matches_convolution(COUNTS[name], AMOUNTS["lognormal"], *terms, pooled=True)


@pytest.mark.parametrize("name", AMOUNTS)
@pytest.mark.parametrize("terms", [(0, np.inf), (300, 2300)])
def test_every_family_of_amounts_matches_a_convolution(name, terms):
    assert_matches_convolution(COUNTS["negative_binomial"], AMOUNTS[name], *terms)


def test_every_built_in_family_is_tested_or_refused():
    assert set(COUNTS) == {name for name, family in d.FAMILIES.items() if family.discrete}
    refused = {"normal", "student_t", "laplace", "bivariate_normal", "inflated_beta"}
    assert set(d.FAMILIES) == {*COUNTS, *AMOUNTS, "beta", *refused}
    with pytest.raises(ValueError, match="'normal' can be negative"):
        Compound(COUNTS["poisson"], d.Normal().distribution(mean=1, sigma=1))
    with pytest.raises(ValueError, match="'poisson' has a mass at amounts above 0"):
        Compound(COUNTS["poisson"], COUNTS["poisson"])
    with pytest.raises(ValueError, match=r"family of counts.*not 'gamma'"):
        Compound(AMOUNTS["gamma"], AMOUNTS["gamma"])


@pytest.mark.parametrize("limit", [None, 1e13])
def test_a_quantile_between_the_peaks_of_nearly_equal_claims(limit):
    counts, shape = stats.poisson(1.2), 200
    total = Compound(
        d.Poisson().distribution(mean=1.2),
        d.Gamma().distribution(mean=1000, dispersion=1 / shape),
        limit=limit,
    )
    levels = (counts.cdf([[1], [2]]) + np.array([-1e-4, -3e-5, 3e-5, 1e-4])).reshape(-1, 1)
    k = np.arange(1, 30)
    cdf = counts.pmf(0) + stats.gamma(k * shape, scale=5).cdf(total.ppf(levels)) @ counts.pmf(k)
    assert_allclose(cdf, levels[:, 0], 0, 2e-5 if limit else 1e-8)


def test_three_uniform_claims_are_irwin_hall():
    three = d.Binomial().distribution(mean=1 - 1e-15, exposure=3)
    total = Compound(three, d.Beta().distribution(mean=0.5, precision=2))
    x = np.array([[0.4], [1.0], [1.7], [2.6], [3.5]])
    assert_allclose(total.cdf(x), stats.irwinhall(3).cdf(x), atol=1e-5)
    assert total.ppf(1) == 3


@pytest.mark.parametrize("name", AMOUNTS)
@pytest.mark.parametrize(("deductible", "limit"), [(0, 4000), (300, 1200), (300, np.inf)])
def test_the_variance_under_terms_is_exact(name, deductible, limit):
    amounts, counts = AMOUNTS[name], COUNTS["negative_binomial"]

    def moment(order):
        def integrand(log_t):
            t = np.exp(log_t)
            return order * t**order * amounts.sf((deductible + t)[:, None])[:, 0]

        grid = np.linspace(-12, np.log(min(limit - deductible, 1e10)), 4001)
        return integrate.simpson(integrand(grid), x=grid)

    first, second = moment(1), moment(2)
    total = Compound(counts, amounts, deductible, limit)
    assert_allclose(total.mean(), counts.mean() * first, 1e-5)
    assert_allclose(
        total.var(), counts.mean() * (second - first**2) + counts.var() * first**2, 1e-5
    )


def test_multiples_of_the_limit_have_their_masses():
    total = Compound(COUNTS["poisson"], AMOUNTS["lognormal"], 200, 1000)
    claim = stats.lognorm(1.2, scale=700)
    k = np.arange(4)[:, None]
    none_between = np.exp(-1.5 * (claim.sf(200) - claim.sf(1000)))
    masses = stats.poisson.pmf(k, 1.5 * claim.sf(1000)) * none_between
    for each in (total, total.total()):
        assert_allclose(np.exp(each.logpdf(800 * k)), masses, 1e-5)
        assert_allclose(each.cdf(800 * k) - each.cdf(800 * k - 1e-4), masses, atol=2e-5)
        assert_allclose(each.ppf(each.cdf(800 * k) - masses / 2), 800 * k, 1e-12)
        assert each.sf(1e15) < 1e-8


@pytest.mark.parametrize(("shape", "limit"), [(0.6, np.inf), (1.3, np.inf), (1.3, 30_000)])
def test_heavy_tails_match_a_simulation(shape, limit):
    rng, years = np.random.default_rng(0), 200_000
    owner = np.repeat(np.arange(years), rng.negative_binomial(2, 2 / 5, years))
    claims = stats.genpareto(shape, scale=1000).rvs(len(owner), rng)
    simulated = np.bincount(owner, np.minimum(claims, limit), years)
    total = Compound(
        d.NegativeBinomial().distribution(mean=3, size=2),
        d.GeneralizedPareto().distribution(scale=1000, shape=shape),
        limit=limit,
    )
    levels = np.array([0.3, 0.9, 0.99, 0.999])
    for each in (total, total.total()):
        found = (simulated[:, None] <= each.ppf(levels[:, None])[:, 0]).mean(axis=0)
        assert (np.abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / years)).all()
        assert np.isinf(each.tvar(0.99)) == (shape > 1 and limit == np.inf)
        minimum = np.minimum(simulated[::2], simulated[1::2])
        assert abs(each.crps(0) - minimum.mean()) < 4 * stats.sem(minimum)


def test_far_in_a_heavy_tail_one_claim_makes_the_total():
    amounts = d.GeneralizedPareto().distribution(scale=1000, shape=1.5)
    total = Compound(d.Poisson().distribution(mean=4), amounts)
    assert_allclose(total.sf(1e12), 4 * amounts.sf(1e12), 1e-3)
    with pytest.raises(ValueError, match="too far in the tail"):
        total.ppf(1 - 1e-12)


def test_samples_follow_the_distribution():
    total = Compound(COUNTS["hurdle_poisson"], AMOUNTS["burr"], 200, 3000)
    draws = total.sample(50_000, 1)
    x = np.array([[0], [500], [2800], [4000]])
    assert_allclose((draws <= x.T).mean(axis=0), total.cdf(x)[:, 0], atol=0.008)


def test_rows_slice_and_broadcast_and_some_pay_nothing():
    counts = d.Poisson().distribution(mean=0.5, exposure=[1, 0, 2, 1])
    total = Compound(counts, AMOUNTS["gamma"], [0, 0, 100, 500], [np.nan, np.inf, 5000, 500])
    assert isinstance(total, d.PredictedDistribution)
    assert total.ppf(LEVELS).shape == (4, 4)
    assert total.sample(3).shape == (3, 4)
    for method in ("cdf", "logpdf", "crps", "limited_mean"):
        whole = getattr(total, method)(700.0)
        assert_allclose([getattr(total[k], method)(700.0)[0] for k in range(4)], whole, 1e-5)
    nothing = total[[1, 3]]
    assert_allclose([nothing.mean(), nothing.var(), nothing.tvar(0.99), nothing.sf(0)], 0)
    assert total[:0].ppf(0.9).shape == (0,)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_of_money_does_not_matter(factor):
    def quantiles(unit):
        amounts = d.LogNormal().distribution(median=700 * unit, sigma=1.2)
        total = Compound(COUNTS["poisson"], amounts, 100 * unit, 9000 * unit)
        return np.array([total.tvar(LEVELS), total.total().tvar(LEVELS)]) / unit

    assert_allclose(quantiles(factor), quantiles(1), 1e-6)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"deductible": -1}, "deductible is negative"),
        ({"deductible": 500, "limit": 400}, "limit is below the deductible"),
        ({"limit": [1, 2]}, "one for each of the 1 policies"),
    ],
)
def test_bad_terms_are_refused(terms, message):
    with pytest.raises(ValueError, match=message):
        Compound(COUNTS["poisson"], AMOUNTS["gamma"], **terms)


class TestPortfolio:
    @staticmethod
    def draw(n, *scales):
        rng = np.random.default_rng(3)
        return [np.exp(scale * rng.standard_normal(n)) for scale in scales]

    @pytest.mark.parametrize(("n", "claims"), [(3000, 0.3), (6000, 0.02)])
    def test_many_different_policies_match_the_exact_inversion(self, n, claims):
        rate, size, mean, dispersion = self.draw(n, 0.8, 0.7, 0.5, 0.5)
        rate, size = claims * rate, 0.5 * size
        total = Compound(
            d.NegativeBinomial().distribution(mean=rate, size=size),
            d.Gamma().distribution(mean=mean, dispersion=dispersion),
        ).total()
        # Gil-Pelaez's formula, on every policy.
        t = (np.arange(120) + 0.5) * 0.1 / total.std()
        claim = (1 - 1j * t[:, None] * mean * dispersion) ** (-1 / dispersion)
        cf = np.exp(-(size * np.log(1 + rate / size * (1 - claim))).sum(axis=1))
        x = total.ppf(LEVELS)
        exact = 0.5 + ((cf * np.exp(-1j * t * x)).imag / (np.arange(120) + 0.5)).sum(1) / np.pi
        assert_allclose(exact, 1 - LEVELS[:, 0], 1e-4)

    def test_heavy_tailed_policies_with_their_own_terms_match_a_simulation(self):
        rate, scale, shape, limit = self.draw(2000, 0.5, 0.5, 0.2, 1.0)
        rate, shape, limit = 0.01 * rate, 0.7 * shape, 300 * limit
        total = Compound(
            d.Poisson().distribution(mean=rate),
            d.GeneralizedPareto().distribution(scale=scale, shape=shape),
            0.2,
            limit,
        ).total()
        rng, years = np.random.default_rng(0), 100_000
        year = np.repeat(np.arange(years), rng.poisson(rate.sum(), years))
        k = rng.choice(len(rate), len(year), p=rate / rate.sum())
        claims = scale[k] * np.expm1(shape[k] * rng.exponential(size=len(k))) / shape[k]
        simulated = np.bincount(year, claims.clip(0.2, limit[k]) - 0.2, years)
        levels, x = LEVELS[:, 0], total.ppf(LEVELS)[:, 0]
        found = (simulated[:, None] <= x).mean(axis=0)
        assert (np.abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / years)).all()
        minimum = np.minimum(simulated[::2], simulated[1::2])
        assert abs(total.crps(0) - minimum.mean()) < 4 * stats.sem(minimum)
        excess = np.maximum(simulated - x[2], 0)
        assert abs(total.stop_loss(x[2]) - excess.mean()) < 4 * stats.sem(excess)

    def test_one_unusual_policy_is_not_lost_and_order_does_not_matter(self):
        (median,) = self.draw(800, 0.3)
        median[17] = 1e5
        policies = Compound(
            d.Poisson().distribution(mean=np.full(800, 0.02)),
            d.LogNormal().distribution(median=median, sigma=0.5),
        )
        alone = policies[17].ppf(0.995) + policies.mean().sum() - policies[17].mean()
        assert_allclose(policies.total().ppf(0.995), alone, 1e-5)
        assert policies[::-1].total().ppf(0.5) == pytest.approx(policies.total().ppf(0.5), 1e-9)

    def test_segments_are_labelled_sliced_and_summarised(self):
        counts = d.Poisson().distribution(mean=0.5, exposure=[1, 2, 0, 3, 1])
        by = pd.Series(["b", "a", "c", "a", None], name="Line")
        total = Compound(counts, AMOUNTS["gamma"]).total(by)
        alone = Compound(counts.family.distribution(mean=[2.5, 0.5]), AMOUNTS["gamma"])
        assert_allclose(total[:2].ppf(0.99), alone.ppf(0.99), 1e-5)
        assert total[1].segments.tolist() == ["b"]
        summary = total.summary(0.995)
        assert summary.index.name == "Line"
        assert summary["policies"].tolist() == [2, 1, 1, 1]
        assert_allclose(summary["mean"], [2500, 500, 0, 500])
        assert_allclose(summary["TVaR 99.5%"][:3], [*alone.tvar(0.995), 0], 1e-5)
        for text in (repr(summary), summary._repr_html_()):
            assert "independent policies and known parameters" in text

    @pytest.mark.parametrize("n_amounts", [12, 12_000])
    def test_few_and_many_amounts_over_many_windows_meet_the_closed_form(self, n_amounts):
        counts = d.Poisson().distribution(mean=[0.5, 1.0])
        total, alone = (Compound(own, AMOUNTS["gamma"]) for own in (counts, COUNTS["poisson"]))
        x = np.geomspace(20, 20_000, n_amounts)[:, None]
        assert_allclose(total.total().sf(x), alone.sf(x), 1e-4)

    def test_a_summary_has_the_tvar_of_every_level_from_0_to_1(self):
        counts = d.Binomial().distribution(mean=0.3, exposure=[2, 3])
        total, levels = Compound(counts, AMOUNTS["gamma"], limit=2000).total([1, 2]), [0, 0.8, 1]
        summary = total.summary(levels)
        assert_allclose(summary.filter(like="TVaR").T, [total.tvar(q) for q in levels])
        assert_allclose(summary["TVaR 0%"], summary["mean"])
        assert summary["TVaR 100%"].tolist() == [4000, 6000]

    @pytest.mark.parametrize("n", [20, 4000])
    def test_samples_follow_the_distribution(self, n):
        counts = d.Poisson().distribution(mean=np.full(n, 0.1))
        total = Compound(counts, AMOUNTS["lognormal"]).total()
        draws = total.sample(10_000, 0)
        assert_allclose((draws <= total.ppf(LEVELS[1:3]).T).mean(axis=0), [0.5, 0.97], atol=0.015)

    def test_a_few_policies_with_different_low_limits_are_refused(self):
        counts = d.Poisson().distribution(mean=[1, 1])
        total = Compound(counts, AMOUNTS["gamma"], limit=[300, 700]).total()
        with pytest.raises(ValueError, match="sum of several limits"):
            total.ppf(0.99)
