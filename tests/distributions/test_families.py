"""One suite for every family in the registry. A new family needs one entry in CASES."""

from itertools import product

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import cgbm_lgb as cg
from cgbm_lgb.distributions import FAMILIES, Spliced, Tweedie, check_family


def inflated(y, extra, base):
    return np.log(extra * (y == 0) + (1 - extra) * base.pmf(y))


def hurdle(y, rate, log_given_claim):
    return np.where(y == 0, -rate, np.log(1 - np.exp(-rate)) + log_given_claim)


@np.vectorize
def poisson_inverse_gaussian(y, mean, size):
    z = mp.sqrt(size * (size + 2 * mean))
    rest = (
        mp.sqrt(2 * size / mp.pi) * mp.exp(size) * mp.besselk(y - 0.5, z) * (size / z) ** (y - 0.5)
    )
    return float(mp.log(mp.mpf(mean) ** y / mp.factorial(y) * rest))


def tweedie(power):
    def logpdf(y, w, mean, dispersion):
        rate = w * mean ** (2 - power) / ((2 - power) * dispersion)
        shape, scale = (2 - power) / (power - 1), (power - 1) * dispersion * mean ** (power - 1)
        j = np.arange(1, 3000)[:, None, None]
        amounts = stats.gamma.logpdf(y + (y == 0), j * shape, scale=scale)
        return np.where(
            y == 0, -rate, special.logsumexp(stats.poisson.logpmf(j, rate) + amounts, 0)
        )

    return logpdf


def spliced(y, body, p, scale, shape):
    tail = np.log(p) + stats.genpareto.logpdf(y, shape, 10, scale)
    return np.where(y > 10, tail, np.log1p(-p) + body.logpdf(y) - body.logcdf(10))


def bivariate(y, w, *parameters):
    return np.transpose(
        [
            stats.multivariate_normal(
                v * np.array([a, b]), v * np.array([[s * s, r * s * t], [r * s * t, t * t]])
            ).logpdf(y[:, i])
            for i, (v, a, b, s, t, r) in enumerate(zip(w, *parameters, strict=True))
        ]
    )


# Each parameter's values in three rows, and the log-density of a total over w units from elsewhere.
CASES = {
    "normal": (
        [[0.5, -3, 500], [1, 0.1, 40]],
        lambda y, w, mean, sigma: stats.norm.logpdf(y, w * mean, np.sqrt(w) * sigma),
    ),
    "poisson": ([[2, 0.05, 300]], lambda y, w, mean: stats.poisson.logpmf(y, w * mean)),
    "negative_binomial": (
        [[3, 0.1, 200], [1.5, 0.5, 20]],
        lambda y, w, mean, size: stats.nbinom.logpmf(y, w * size, size / (size + mean)),
    ),
    "gamma": (
        [[5, 0.2, 3000], [0.7, 3, 0.01]],
        lambda y, w, mean, phi: stats.gamma.logpdf(y, w / phi, scale=mean * phi),
    ),
    "inverse_gaussian": (
        [[1, 0.2, 3000], [0.4, 15, 1e-5]],
        lambda y, w, mean, phi: stats.invgauss.logpdf(y, mean * phi / w, scale=w * w / phi),
    ),
    "beta_prime": (
        [[2, 0.1, 40], [6, 5, 100]],
        lambda y, w, mean, nu: stats.betaprime.logpdf(y, mean * (1 + nu), nu + 2),
    ),
    "bivariate_normal": (
        [[0.5, -3, 500], [1, 0, 7], [1, 0.1, 40], [2, 3, 1], [0.3, -0.9, 0.01]],
        bivariate,
    ),
    "zero_inflated_poisson": (
        [[3, 0.1, 60], [0.3, 0.6, 0.02]],
        lambda y, w, mean, p: inflated(y, p, stats.poisson(w * mean / (1 - p))),
    ),
    "zero_inflated_negative_binomial": (
        [[6, 0.1, 60], [4, 0.8, 20], [0.3, 0.6, 0.02]],
        lambda y, w, mean, size, p: inflated(
            y, p, stats.nbinom(w * size, size / (size + mean / (1 - p)))
        ),
    ),
    "hurdle_poisson": (
        [[1, 2, 0.1], [2, 0.01, 40]],
        lambda y, w, a, b: hurdle(
            y, w * a, stats.poisson.logpmf(y, w * b) - np.log(-np.expm1(-w * b))
        ),
    ),
    "poisson_inverse_gaussian": (
        [[3, 0.1, 200], [1.5, 0.5, 20]],
        lambda y, w, mean, size: poisson_inverse_gaussian(y, w * mean, w * size),
    ),
    "binomial": ([[0.3, 0.02, 0.95]], lambda y, w, mean: stats.binom.logpmf(y, w, mean)),
    "lognormal": (
        [[5, 0.2, 3000], [0.7, 1.2, 0.05]],
        lambda y, w, median, sigma: stats.lognorm.logpdf(y, sigma, scale=median),
    ),
    "weibull": (
        [[5, 0.2, 3000], [1.3, 0.6, 9]],
        lambda y, w, scale, shape: stats.weibull_min.logpdf(y, shape, scale=scale),
    ),
    "generalized_pareto": (
        [[5, 0.2, 3000], [0.25, 0.1, 0.001]],
        lambda y, w, scale, shape: stats.genpareto.logpdf(y, shape, scale=scale),
    ),
    "burr": (
        [[5, 0.2, 3000], [3, 0.8, 12], [1.5, 8, 0.5]],
        lambda y, w, scale, shape, tail: stats.burr12.logpdf(y, shape, tail, scale=scale),
    ),
    "student_t": (
        [[0.5, -3, 500], [1, 0.1, 40], [4.5, 8, 30]],
        lambda y, w, location, scale, df: stats.t.logpdf(y, df, location, scale),
    ),
    "laplace": (
        [[0.5, -3, 500], [1, 0.1, 40]],
        lambda y, w, location, scale: stats.laplace.logpdf(y, location, scale),
    ),
    "spliced": (
        [[4, 1, 12], [0.6, 1.5, 0.4], [0.3, 0.05, 0.5], [5, 1, 30], [0.25, 0.1, 0.01]],
        lambda y, w, median, sigma, *tail: spliced(y, stats.lognorm(sigma, scale=median), *tail),
    ),
    "spliced gamma": (
        [[4, 1, 12], [0.4, 1.5, 0.2], [0.3, 0.05, 0.5], [5, 1, 30], [0.25, 0.1, 0.01]],
        lambda y, w, mean, phi, *tail: spliced(y, stats.gamma(1 / phi, scale=mean * phi), *tail),
    ),
    "tweedie": ([[2, 100, 50], [2, 400, 0.05]], tweedie(1.4)),
    "tweedie near 1": ([[2, 100, 50], [2, 900, 0.5]], tweedie(1.05)),
    "tweedie near 2": ([[2, 100, 50], [2, 4, 0.05]], tweedie(1.85)),
    "zero_adjusted_gamma": (
        [[1, 0.1, 4], [5, 0.2, 3000], [0.7, 3, 0.01]],
        lambda y, w, rate, mean, phi: hurdle(
            y, w * rate, stats.gamma.logpdf(y, 1 / phi, 0, mean * phi)
        ),
    ),
    "beta": (
        [[0.3, 0.1, 0.9], [5, 3, 200]],
        lambda y, w, mean, nu: stats.beta.logpdf(y, mean * nu, (1 - mean) * nu),
    ),
    "inflated_beta": (
        [[0.4, 0.1, 0.9], [5, 8, 200], [0.3, 0.01, 0.6], [0.2, 0.5, 0.02]],
        lambda y, w, mean, nu, zero, one: np.select(
            [y == 0, y == 1],
            [np.log(zero), np.log((1 - zero) * one)],
            np.log((1 - zero) * (1 - one)) + stats.beta.logpdf(y, mean * nu, (1 - mean) * nu),
        ),
    ),
}
INSTANCES = {
    "spliced": Spliced("lognormal", 10),
    "spliced gamma": Spliced("gamma", 10),
    "tweedie": Tweedie(1.4),
    "tweedie near 1": Tweedie(1.05),
    "tweedie near 2": Tweedie(1.85),
}
# Where the information is a documented approximation.
APPROXIMATE = {
    "negative_binomial": ["size"],
    "poisson_inverse_gaussian": ["mean", "size"],
    "spliced": ["body_median", "body_sigma", "body_mean", "body_dispersion"],
    "student_t": ["df"],
    "tweedie": ["dispersion"],
    "zero_inflated_negative_binomial": ["size"],
}
SUMS_OF_UNITS = [
    "normal",
    "poisson",
    "negative_binomial",
    "gamma",
    "inverse_gaussian",
    "bivariate_normal",
    "poisson_inverse_gaussian",
    "binomial",
    "tweedie",
]
Q = np.array([0.001, 0.1, 0.5, 0.93, 0.9999])


@pytest.fixture(params=list(FAMILIES | INSTANCES))
def case(request):
    return request.param


@pytest.fixture
def family(case):
    return INSTANCES.get(case) or FAMILIES[case]()


@pytest.fixture
def dist(case, family):
    exposure = [1, 40, 7] if case == "binomial" else [1, 0.5, 3]
    values = dict(zip(family.parameters, CASES[case][0], strict=True))
    return family.distribution(
        exposure=None if family.exposure_powers is None else exposure, **values
    )


def column(values, dist):
    """Values along a new first axis, before the rows and any responses."""
    return np.reshape(values, (-1, 1, *[1] * len(dist.family.response_shape)))


def flat(dist, y):
    """Responses of shape (m, rows, ...) and their parameters, as a family's methods take them."""
    totals = dist.family.totals(dist.parameters, dist.exposure)
    return y.reshape(-1, *y.shape[2:]), {name: np.tile(v, len(y)) for name, v in totals.items()}


def margins(dist):
    """Each row alone, with its position in a result. A pair's margins are normal."""
    for row in range(len(dist)):
        if not dist.family.response_shape:
            yield (row,), dist[row]
        for i in range(*dist.family.response_shape or [0]):
            values = {name: dist.parameters[f"{name}_{i + 1}"][row] for name in ("mean", "sigma")}
            yield (row, i), FAMILIES["normal"]().distribution(exposure=dist.exposure[row], **values)


def quadrature(one):
    """Points in rising order, and their probabilities under one row's density.

    The quantiles only place the pieces of the Gauss rule, so that every kink ends a piece.
    """
    if one.family.discrete:
        y = np.arange(one.ppf(1 - 1e-15)[0] + 50)
        return y, np.exp(one.logpdf(y))
    ends = one.ppf(np.r_[special.expit(np.linspace(-34, 34, 409)), Q])
    if one.family.atoms:
        ends = np.r_[ends, ends.max() * np.logspace(-100, 0, 900), 1 - np.logspace(-15, -1, 60)]
    ends = np.unique(np.r_[ends, getattr(one.family, "threshold", [])])
    nodes, weights = np.polynomial.legendre.leggauss(12)
    widths = np.diff(ends)[:, None] / 2
    y = (ends[:-1, None] + widths * (nodes + 1)).ravel()
    mass = (widths * weights).ravel() * np.exp(one.logpdf(y)) * ~np.isin(y, one.family.atoms)
    atoms = np.array(one.family.atoms)
    y, mass = np.r_[y, atoms], np.r_[mass, np.exp(one.logpdf(atoms))]
    return np.sort(y), mass[y.argsort()]


def test_density_against_scipy_or_mpmath(case, dist):
    y = dist.ppf(column(Q, dist))
    expected = CASES[case][1](y, dist.exposure, *dist.parameters.values())
    assert_allclose(dist.logpdf(y), expected, rtol=1e-9, atol=1e-8)


def test_gradient_against_finite_differences(family, dist):
    y, values = flat(dist, dist.ppf(column(Q * 0.999, dist)))
    for name, link in family.links.items():
        up, down = (
            family.logpdf(y, **values | {name: link.inverse(link(values[name]) + step)})
            for step in (1e-5, -1e-5)
        )
        gradient, _ = family.gradient(name, y, **values)
        assert_allclose(gradient, (down - up) / 2e-5, rtol=1e-6, atol=1e-6, err_msg=name)


def test_information_is_the_variance_of_the_gradient(family, dist):
    y, values = flat(dist, dist.sample(100_000, 0))
    for name in family.parameters:
        gradient, information = np.reshape(family.gradient(name, y, **values), (2, -1, 3))
        assert (information >= 0).all()
        squares = gradient**2
        if name in APPROXIMATE.get(family.name, []):
            ratio = information.mean(axis=0) / squares.mean(axis=0)
            assert ((ratio > 0.4) & (ratio < 10)).all(), (name, ratio)
        else:
            noise = (squares - information).std(axis=0) / np.sqrt(len(squares))
            miss = np.abs(information.mean(axis=0) - squares.mean(axis=0))
            assert (miss < 4 * noise + 0.003 * squares.mean(axis=0)).all(), name


def test_ppf_inverts_cdf(family, dist):
    q = column(Q, dist)
    y = dist.ppf(q)
    atom = family.discrete | np.isin(y, family.atoms)
    assert_allclose(np.where(atom, q, dist.cdf(y)) / q, 1, rtol=1e-9)
    assert ((dist.cdf(y) >= q) & (dist.cdf(y - 1e-9) < q))[atom].all()
    if family.discrete:
        assert_array_equal(dist.ppf(dist.cdf(y)), np.where(dist.cdf(y) < 1, y, dist.ppf(1)))
    assert_allclose(dist.cdf(y) + dist.sf(y), 1, rtol=1e-12)


def test_samples_follow_the_cdf(dist):
    y = dist.ppf(column(Q, dist))
    shares = (dist.sample(40_000, 0)[:, None] <= y).mean(axis=0)
    assert_allclose(shares, dist.cdf(y), atol=0.01)


def test_probabilities_moments_and_prices_against_quadrature(family, dist):
    x = dist.ppf(column(Q, dist)) + 0.25 * family.discrete
    results = {
        "cdf": dist.cdf(x),
        "sf": dist.sf(x),
        "limited_mean": dist.limited_mean(x),
        "excess": dist.layer(x, np.inf),
        "layer": dist.layer(x[:-1], np.diff(x, axis=0)),
        "tvar": dist.tvar(column(Q, dist)),
    }
    for where, one in margins(dist):
        y, mass = quadrature(one)
        own, quantile = x[:, *where, None], one.ppf(Q)
        expected = {
            "cdf": (y <= own) @ mass,
            "sf": (y > own) @ mass,
            "limited_mean": np.minimum(y, own) @ mass,
            "excess": np.maximum(y - own, 0) @ mass,
            "layer": (y - own[:-1]).clip(0, np.diff(own, axis=0)) @ mass,
            "tvar": quantile + np.maximum(y - quantile[:, None], 0) @ mass / (1 - Q),
        }
        for name, values in expected.items():
            assert_allclose(results[name][:, *where], values, 1e-6, 1e-12, err_msg=name)
        assert_allclose(mass.sum(), 1, rtol=1e-8)
        assert_allclose(dist.mean()[where], y @ mass, rtol=1e-8, atol=1e-12)
        assert_allclose(dist.var()[where], (y - y @ mass) ** 2 @ mass, rtol=1e-6)


def test_crps_against_quadrature(family, dist):
    observed = dist.ppf(column(Q, dist))
    results = dist.crps(observed)
    for where, one in margins(dist):
        y, mass = quadrature(one)
        # E|Y - Y'| / 2, by the probabilities below and above each point.
        atom = mass * (family.discrete | np.isin(y, family.atoms))
        half_difference = (y * (one.cdf(y) - atom - one.sf(y))) @ mass
        expected = np.abs(y - observed[:, *where, None]) @ mass - half_difference
        assert_allclose(results[:, *where], expected, rtol=1e-6)


@pytest.mark.parametrize("case", SUMS_OF_UNITS)
def test_exposure_is_a_sum_of_units(family, dist):
    unit, total = (family.distribution(exposure=w, **dist.parameters) for w in (1, 3))
    sums = sum(unit.sample(40_000, seed) for seed in range(3))
    y = total.ppf(column(Q, dist))
    assert_allclose((sums[:, None] <= y).mean(axis=0), total.cdf(y), atol=0.01)


def test_an_exposure_is_refused_or_none_gives_zero(family, dist):
    if family.exposure_powers is None:
        with pytest.raises(ValueError, match="takes no exposure"):
            family.distribution(exposure=2, **dist.parameters)
        return
    none = family.distribution(exposure=0, **dist.parameters)
    assert_array_equal(
        [none.mean(), none.var(), none.ppf(0.99), none.sample()[0], none.tvar(0.5)], 0
    )
    y = column([-1, 0, 2], dist)
    for result, expected in (
        (none.cdf(y), [0, 1, 1]),
        (none.limited_mean(y), [-1, 0, 0]),
        (none.layer(y, 5), [1, 0, 0]),
        (none.crps(y), [1, 0, 2]),
    ):
        assert (result == column(expected, dist)).all()
    assert_array_equal(none.logpdf(y)[:, 0], [-np.inf, 0, -np.inf])


def grid(family, extremes):
    rows = product(*([-extremes, 0.1, extremes] for _ in family.links))
    scores = np.array(list(rows)).T
    return {
        n: link.inverse(eta) for (n, link), eta in zip(family.links.items(), scores, strict=True)
    }


@pytest.mark.parametrize("extremes", [12.0, 30.0])
def test_fitting_stays_finite_at_extreme_parameters(family, dist, extremes):
    values = grid(family, extremes)
    ones = np.ones(3 ** len(values))
    values = family.totals(values, ones)
    for response in dist[0].ppf(column(Q, dist)):
        y = np.repeat(response, len(ones), axis=0)
        with np.errstate(all="ignore"):
            assert np.isfinite(family.logpdf(y, **values)).all()
            for name in family.parameters:
                gradient, information = family.gradient(name, y, **values)
                assert np.isfinite([gradient, information]).all(), name
                assert (information >= -1e-12).all(), name


def test_predictions_stay_sound_at_extreme_parameters(family):
    dist = family.distribution(**grid(family, 6.0))
    x = column([0.5, 3.0, 1000.0], dist)
    assert (np.diff(dist.cdf(x), axis=0, prepend=0, append=1) >= -1e-12).all()
    assert (dist.ppf(0.3) <= dist.ppf(0.99)).all()
    assert (dist.limited_mean(x) <= x + 1e-9).all()
    layer = dist.layer(x, 2.0)
    assert ((layer >= 2 * dist.sf(x + 2) - 1e-7) & (layer <= 2 * dist.sf(x) + 1e-7)).all()
    assert (dist.crps(x) >= 0).all()
    assert (dist.tvar(0.9) >= dist.ppf(0.9)).all()


def test_the_public_checker_passes(family, dist):
    if family.response_shape:
        with pytest.raises(ValueError, match="single response"):
            check_family(family)
    else:
        check_family(family)
        check_family(family, **{name: values[0] for name, values in dist.parameters.items()})


@pytest.mark.slow
def test_a_fit_recovers_each_parameters_function(tmp_path, family, dist):
    """Every parameter has two values, and a feature of its own that chooses between them."""
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(40_000, len(family.links))).astype(float)
    scores = {
        name: link(dist.parameters[name][0]) + 0.8 * own
        for (name, link), own in zip(family.links.items(), X.T, strict=True)
    }
    truth = family.distribution(**{n: family.links[n].inverse(eta) for n, eta in scores.items()})
    y = truth.sample(1, rng)[0]
    model = cg.CGBMRegressor(family, cv=0.3, learning_rate=0.4, max_depth=1).fit(X, y)
    for name, estimate in model.predict_params(X).items():
        assert np.abs(family.links[name](estimate) - scores[name]).mean() < 0.2, name
    assert model.score(X, y) == pytest.approx(truth.logpdf(y).mean(), abs=3e-3)
    assert model.score(X, y) == pytest.approx(model.predict_dist(X).logpdf(y).mean())
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-9)
    model.save(tmp_path / "model")
    assert cg.load(tmp_path / "model").score(X, y) == model.score(X, y)
