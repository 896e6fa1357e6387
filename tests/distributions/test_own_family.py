"""A user's own family, from a bare density to a full one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import cgbm_lgb as cg
from cgbm_lgb.distributions import IDENTITY, LOG, POSITIVE, CountFamily, Family, check_family

Q = np.array([[0.01], [0.5], [0.999]])


class Bell(Family):
    links = {"centre": IDENTITY, "width": LOG}

    def logpdf(self, y, centre, width):
        return -0.5 * ((y - centre) / width) ** 2 - np.log(width * np.sqrt(2 * np.pi))


class FullBell(Bell):
    def scipy(self, centre, width):
        return stats.norm(centre, width)


class Lomax(Family):
    links = {"scale": LOG}
    support = POSITIVE

    def __init__(self, index):
        self.index = index

    def logpdf(self, y, scale):
        return self.scipy(scale).logpdf(y)

    def scipy(self, scale):
        return stats.lomax(self.index, scale=scale)


class Geometric(CountFamily):
    links = {"mean": LOG}

    def logpdf(self, y, mean):
        return y * np.log(mean) - (y + 1) * np.log1p(mean)

    def var(self, mean):
        return mean * (1 + mean)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    return X, rng.normal(2 * X[:, 0], np.exp(X[:, 1]))


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e6, 0), (1e-6, 0), (1, 1e6)])
def test_a_density_is_enough_to_fit(data, unit, origin):
    X, y = data[0], origin + unit * data[1]
    own, built_in = (
        cg.CGBMRegressor(f, cv=0.3).fit(X[:4000], y[:4000]) for f in (Bell(), "normal")
    )
    assert own.score(X[4000:], y[4000:]) == pytest.approx(
        built_in.score(X[4000:], y[4000:]), abs=0.03
    )
    constants = cg.CGBMRegressor(Bell(), n_estimators=0).fit(X[:4000], y[:4000])
    start = constants.predict_params(X[:1]).to_numpy()[0]
    assert_allclose(start, [y[:4000].mean(), y[:4000].std()], rtol=0, atol=1e-5 * unit)
    with pytest.raises(NotImplementedError, match=r"give it a method scipy\(\)"):
        own.predict_dist(X).ppf(0.5)


@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        (
            FullBell().distribution(centre=[0, 50], width=[1, 3]),
            cg.distributions.Normal().distribution(mean=[0, 50], sigma=[1, 3]),
        ),
        (
            Lomax(2.5).distribution(scale=[1, 500]),
            cg.distributions.GeneralizedPareto().distribution(scale=[0.4, 200], shape=0.4),
        ),
        (
            Lomax(0.8).distribution(scale=0.8),
            cg.distributions.GeneralizedPareto().distribution(scale=1, shape=1.25),
        ),
        (
            Geometric().distribution(mean=[0.1, 7]),
            cg.distributions.NegativeBinomial().distribution(mean=[0.1, 7], size=1),
        ),
    ],
)
def test_prices_follow_from_a_scipy_distribution_or_from_masses(own, built_in):
    x = built_in.ppf(Q)
    assert_allclose(own.ppf(Q), x, atol=1e-12)
    assert_allclose(own.tvar(Q), built_in.tvar(Q), rtol=1e-8)
    assert_allclose(own.limited_mean(x), built_in.limited_mean(x), rtol=1e-8)
    assert_allclose(own.layer(x, 2), built_in.layer(x, 2), rtol=1e-6)
    assert_allclose(own.crps(x), built_in.crps(x), rtol=1e-8)


@pytest.mark.filterwarnings("ignore:The family .* poorly")
def test_saving_needs_the_family_to_load(tmp_path, quick, data):
    X, y = data[0], np.exp(data[1] / 10)
    model = quick(Lomax(3.0), exposure=None).fit(X, y)
    model.save(tmp_path / "m")
    loaded = cg.load(tmp_path / "m", distribution=Lomax(3.0))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.get_params() == model.get_params()
    with pytest.raises(ValueError, match=r"'Lomax', which is not built in.*distribution="):
        cg.load(tmp_path / "m")
    for other in (Lomax(4.0), Bell()):
        with pytest.raises(ValueError, match="but distribution is"):
            cg.load(tmp_path / "m", distribution=other)


def test_a_family_that_borrows_a_built_in_name_is_not_loaded_as_that(tmp_path, quick, data):
    impostor = type("Impostor", (cg.distributions.Normal,), {"name": "normal"})()
    quick(impostor, exposure=None).fit(*data).save(tmp_path / "m")
    with pytest.raises(ValueError, match="not built in"):
        cg.load(tmp_path / "m")


@pytest.mark.parametrize("family", [Bell(), FullBell(), Lomax(2.5), Lomax(0.8), Geometric()])
def test_the_checker_passes_sound_families(family):
    assert check_family(family) is None


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"logpdf": lambda _, y, centre, width: -0.5 * ((y - centre) / width) ** 2}, "adds up to"),
        (
            {"gradient": lambda _, name, y, centre, width: (y - centre, None)},
            "gradient of 'centre'",
        ),
        (
            {
                "gradient": lambda self, name, y, **v: (
                    Bell.gradient(self, name, y, **v)[0],
                    -1 + 0 * y,
                )
            },
            "information about 'width'",
        ),
        (
            {"scipy": lambda _, centre, width: stats.norm(centre, width**2)},
            "cdf is not the integral",
        ),
        ({"mean": lambda _, centre, width: centre + 1}, "the mean is 1.4"),
        ({"ppf": lambda _, q, centre, width: centre}, "ppf is not the inverse"),
    ],
)
def test_the_checker_names_the_fault(methods, message):
    with pytest.raises(AssertionError, match=message):
        check_family(type("Faulty", (FullBell,), methods)())


def test_mistakes_in_passing_a_family(data):
    with pytest.raises(TypeError, match="a name or a Family instance"):
        cg.CGBMRegressor(Bell).fit(*data)
    with pytest.raises(TypeError, match="needs links"):
        cg.CGBMRegressor(type("Unlinked", (Bell,), {"links": {"centre": "log"}})()).fit(*data)


class Frechet(Family):
    """SciPy gives this one a negative mean and variance where they are infinite."""

    links = {"index": LOG}
    support = POSITIVE

    def logpdf(self, y, index):
        return self.scipy(index).logpdf(y)

    def scipy(self, index):
        return stats.invweibull(index)


class Cauchy(Family):
    links = {"centre": IDENTITY}

    def logpdf(self, y, centre):
        return self.scipy(centre).logpdf(y)

    def scipy(self, centre):
        return stats.cauchy(centre)


def test_a_moment_that_does_not_exist_is_never_finite():
    dist = Frechet().distribution(index=[0.8, 1, 1.5, 2, 3])
    assert_array_equal(np.isposinf([dist.mean(), dist.tvar(0.9)]), [[1, 1, 0, 0, 0]] * 2)
    assert_array_equal(np.isposinf(dist.var()), [1, 1, 1, 1, 0])
    assert_allclose(dist[0].layer(1, 2), integrate.quad(stats.invweibull(0.8).sf, 1, 3)[0])
    dist = Cauchy().distribution(centre=0)
    results = [dist.mean(), dist.var(), dist.limited_mean(3), dist.tvar(0.9), dist.layer(-2, 4)]
    assert_allclose(np.ravel(results), [np.nan, np.nan, -np.inf, np.inf, 2])
    for index in (0.4, 0.5, 0.51):
        built_in = cg.distributions.GeneralizedPareto().distribution(scale=1, shape=1 / index)
        assert_allclose(Lomax(index).distribution(scale=index).crps(3), built_in.crps(3))


def test_the_default_start_finds_a_location_on_the_log_scale(data):
    class LogBell(Bell):
        support = POSITIVE

        def logpdf(self, y, centre, width):
            return stats.lognorm(width, scale=np.exp(centre)).logpdf(y)

    y = np.random.default_rng(0).lognormal(14, 1, 6000)
    model = cg.CGBMRegressor(LogBell(), n_estimators=0).fit(data[0], y)
    assert_allclose(model.predict_params(data[0][:1]), [[np.log(y).mean(), np.log(y).std()]])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("normal", {"mean": 1e6, "sigma": 10}),
        ("poisson", {"mean": 3e5}),
        ("gamma", {"mean": 2000, "dispersion": 30}),
        ("negative_binomial", {"mean": 0.05, "size": 1e8}),
    ],
)
def test_the_checker_finds_mass_that_is_far_away_or_thinly_spread(name, values):
    assert check_family(cg.distributions.get_family(name), **values) is None
