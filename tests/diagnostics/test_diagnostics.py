import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_poisson_deviance, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cgbm_lgb as cg
from cgbm_lgb import diagnostics, distributions
from cgbm_lgb.distributions import Binomial, Gamma, GeneralizedPareto, Normal, Poisson

TABLES = {
    "concentration_curve": {},
    "actual_vs_expected": {"by": "Region"},
    "lift": {},
    "reliability": {},
    "limited_means": {},
    "pit_histogram": {},
    "quantile_residuals": {},
    "coverage": {"by": "DrivAge"},
    "rootogram": {},
    "findings": {},
}


def every_table(model, X, y, **arguments):
    tables = {
        n: getattr(diagnostics, n)(model, X, y, **own, **arguments) for n, own in TABLES.items()
    }
    tariff = X["Exposure"] * X["BonusMalus"] / 300
    return tables | {
        "spread": diagnostics.concentration_curve(model, X, y, "variance", **arguments),
        "variance": diagnostics.actual_vs_expected(model, X, y, "Density", "variance", **arguments),
        "double": diagnostics.double_lift(model, X, y, tariff, **arguments),
        "scores": diagnostics.compare_models({"a": model, "b": tariff}, X, y, **arguments),
        "change": diagnostics.premium_change(model, X, tariff, "VehAge", **arguments),
    }


def assert_same(first, second, drop=()):
    for name in first:
        a, b = (t[name].drop(columns=list(drop), errors="ignore") for t in (first, second))
        pd.testing.assert_frame_equal(a, b, rtol=1e-9, atol=1e-12, obj=name)


@pytest.mark.parametrize("trees", [0, 12])
def test_no_table_depends_on_the_order_of_the_rows(quick, X, y, trees):
    X["w"] = np.random.default_rng(0).integers(0, 3, len(X))
    model = quick(weight="w", n_estimators=trees).fit(X, y)
    y *= 1 + (X["VehAge"] > 9)
    by_claims = y.sort_values().index
    tables = every_table(model, X, y)
    assert_same(tables, every_table(model, X.loc[by_claims], y.loc[by_claims]))
    assert len(tables["findings"])


def test_the_scale_of_the_weights_and_rows_without_exposure_change_nothing(fitted, X, y):
    weight = np.random.default_rng(0).uniform(0.5, 2, len(X))
    tables = every_table(fitted, X, y, sample_weight=weight)
    X, y = pd.concat([X, X[:9].assign(Exposure=0.0)]), np.r_[y, np.zeros(9)]
    scaled = every_table(fitted, X, y, sample_weight=np.r_[weight, np.ones(9)] * 2.0**30)
    scaled["rootogram"] /= 2**30
    assert_same(tables, scaled, drop=["exposure"])


def test_gini_is_that_of_the_area_under_the_roc_curve():
    rng = np.random.default_rng(0)
    chance, weight = rng.choice([0.1, 0.2, 0.5], 900), rng.uniform(0, 2, 900)
    dist = Binomial().distribution(mean=chance)
    y = dist.sample(1, rng)[0]
    accuracy_ratio = 2 * roc_auc_score(y, chance, sample_weight=weight) - 1
    expected = accuracy_ratio * (1 - np.average(y, weights=weight))
    assert_allclose(diagnostics.gini(dist, y, sample_weight=weight), expected)


def test_concentration_curves_by_hand():
    dist = Normal().distribution(mean=[0.7, 0.1, 0.1], sigma=[1, 3, 2], exposure=[1, 3, 6])
    y = [1.7, 2.3, 0.6]
    curve = diagnostics.concentration_curve(dist, y)
    assert_allclose(curve[["exposure", "share"]], [[0, 0], [0.9, 2.9 / 4.6], [1, 1]])
    curve = diagnostics.concentration_curve(dist, y=y, of="variance")
    assert_allclose(curve[["exposure", "share"]], [[0, 0], [0.1, 0.2], [0.7, 0.2], [1, 1]])


def test_actual_against_expected_is_a_grouped_sum(fitted, X, y):
    dist, weight = fitted.predict_dist(X), X["VehPower"]
    rows = pd.DataFrame({"y": y, "mean": dist.mean(), "var": dist.var(), "units": X["Exposure"]})
    rows["square"] = (y - dist.mean()) ** 2
    by = X["Region"].where(X["VehAge"] > 0)
    sums = rows.mul(weight, axis=0).groupby(by, dropna=False, observed=True).sum()
    for of, columns in (("mean", ["y", "mean"]), ("variance", ["square", "var"])):
        table = diagnostics.actual_vs_expected(fitted, X, y, by, of, sample_weight=weight)
        assert table.index.tolist() == [*X["Region"].cat.categories, "(missing)"]
        assert_allclose(table[["actual", "expected"]], sums[columns].div(sums["units"], axis=0))


def test_bands_hold_when_the_variance_is_far_too_small():
    rng = np.random.default_rng(0)
    dist = Gamma().distribution(mean=np.ones(80_000), dispersion=0.05)
    by = pd.Categorical(np.arange(80_000) % 400)
    table = diagnostics.actual_vs_expected(dist, y=rng.exponential(size=80_000), by=by, bins=400)
    assert 0.93 < ((table["lower"] < 1) & (table["upper"] > 1)).mean() < 0.99


def test_copies_within_a_group_add_no_precision(quick, X, y):
    model = quick("normal", groups="g", n_estimators=0).fit(X := X.assign(g=X.index), y)
    once = diagnostics.actual_vs_expected(model, X, y, "Area")
    thrice = diagnostics.actual_vs_expected(model, pd.concat([X] * 3), np.tile(y, 3), "Area")
    assert_allclose(thrice["upper"], once["upper"], rtol=0.03)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([3.0, 1.0, np.nan, 1.0], ["1", "3", "(missing)"]),
        ([1.0001, 1.0002, 5, 6], ["1.0001", "1.0002", "5", "6"]),
        (pd.array([True, None, False, True]), ["False", "True", "(missing)"]),
        (pd.Categorical(list("abab"), list("bca"), ordered=True), ["b", "a"]),
        (pd.to_datetime(["2020-02-01", "2020-01-01"] * 2), ["2020-01-01", "2020-02-01"]),
        (pd.cut([1, 2, 3, 4], [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
        (["<b>", "=1+1", 7, "$x$"], ["7", "$x$", "<b>", "=1+1"]),
        ([np.nan] * 4, ["(missing)"]),
    ],
)
def test_labels_of_segments(values, labels):
    dist, X = Poisson().distribution(mean=np.ones(4)), pd.DataFrame({"c": values})
    assert diagnostics.actual_vs_expected(dist, X, [0, 1, 2, 1], "c").index.tolist() == labels


def test_many_values_are_pooled():
    n = 50_000
    X = pd.DataFrame({"age": np.arange(n) % 100, "postcode": np.arange(n).astype(str)})
    dist, y = Poisson().distribution(mean=np.ones(n)), np.ones(n)
    ages = diagnostics.actual_vs_expected(dist, X, y, "age", bins=4)
    assert ages.index.tolist() == ["0 to 24", "25 to 49", "50 to 74", "75 to 99"]
    postcodes = diagnostics.actual_vs_expected(dist, X, y, "postcode")
    assert postcodes["rows"].to_dict().popitem() == ("(49,971 others)", 49_971)


def test_lifts_and_reliability(fitted, quick, X, y):
    rival = quick("poisson", n_estimators=0).fit(X, y)
    table = diagnostics.double_lift(fitted, X, y, rival, bins=5)
    pd.testing.assert_frame_equal(
        table, diagnostics.double_lift(fitted, X, y, rival.predict(X), bins=5)
    )
    assert_allclose(table["baseline"], y.sum() / X["Exposure"].sum())
    assert_allclose(table["exposure"], X["Exposure"].sum() / 5, rtol=0.2)
    assert_allclose(table["actual"] @ table["exposure"], y.sum())
    assert (table["expected"] / table["baseline"]).is_monotonic_increasing
    table = diagnostics.reliability(fitted, X, y)
    fit = IsotonicRegression().fit(table["expected"], table["actual"], table["exposure"])
    assert_allclose(table["isotonic"], fit.predict(table["expected"]))


def test_limited_means_and_the_rootogram_against_scipy():
    rng = np.random.default_rng(0)
    mean = rng.uniform(0.1, 1, 500)
    y, dist = rng.poisson(mean), Poisson().distribution(mean=mean)
    masses = stats.poisson.pmf(np.arange(40)[:, None], mean).sum(axis=1)
    table = diagnostics.rootogram(dist, y)
    assert table["actual"].tolist() == [*np.bincount(y), 0]
    assert_allclose(table["expected"], [*masses[: y.max() + 1], masses[y.max() + 1 :].sum()])
    table = diagnostics.limited_means(dist, y=y, thresholds=[2, np.inf])
    assert_allclose(table["actual"], [np.minimum(y, 2).mean(), y.mean()])
    assert_allclose(table["expected"], [np.minimum(np.arange(40), 2) @ masses / 500, mean.mean()])


def test_continuous_residuals_against_scipy():
    y = np.random.default_rng(0).standard_t(4, 150)
    dist = Normal().distribution(mean=np.zeros(150), sigma=2)
    residuals = diagnostics.quantile_residuals(dist, y)
    assert_allclose(residuals["actual"], np.sort(y) / 2)
    assert_allclose(residuals["expected"], stats.norm.ppf(np.arange(0.5, 150) / 150), atol=1e-12)
    density = np.histogram(stats.norm.cdf(y / 2), 5, (0, 1), density=True)[0]
    assert_allclose(diagnostics.pit_histogram(dist, y, bins=5)["density"], density)
    inside = np.abs(y / 2) < stats.norm.ppf(0.75)
    assert_allclose(diagnostics.coverage(dist, y, confidence=0.5)["actual"], inside.mean())


def assert_calibrated(model, X, y):
    counts = diagnostics.pit_histogram(model, X, y, bins=10)["density"] * len(y) / 10
    assert stats.chisquare(counts).pvalue > 1e-3
    assert abs(diagnostics.coverage(model, X, y)["actual"].item() - 0.9) < 0.025
    cells = diagnostics.rootogram(model, X, y)
    assert (abs(cells["actual"] - cells["expected"]) < 2 + 4 * np.sqrt(cells["expected"])).all()
    assert_allclose(cells[["actual", "expected"]].sum(), len(y))
    limited = diagnostics.limited_means(model, X, y).iloc[:3]
    assert (
        abs(limited["actual"] - limited["expected"]) <= limited["upper"] - limited["lower"]
    ).all()
    assert diagnostics.findings(model, X, y, significance=0.002).empty


@pytest.mark.parametrize("name", sorted(set(distributions.FAMILIES) - {"bivariate_normal"}))
def test_every_family_is_calibrated_on_its_own_draws(name):
    special = {"tweedie": {"power": 1.5}, "spliced": {"threshold": 1.0}}
    family = distributions.FAMILIES[name](**special.get(name, {}))
    rng = np.random.default_rng(0)
    dist = family.distribution(**{p: rng.uniform(0.4, 0.9, 2000) for p in family.parameters})
    assert_calibrated(dist, pd.DataFrame({"x": rng.normal(size=2000)}), dist.sample(1, rng)[0])


def test_the_true_model_is_calibrated_under_deductibles_and_limits(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000), "low": rng.choice([np.nan, 1, 2], 4000)})
    X["high"] = rng.choice([np.nan, 2.5, 6], 4000)
    y = rng.lognormal(np.log(2), 1, 4000)
    X, y = X[~(y < X["low"])], y[~(y < X["low"])]
    truth = {"median": {"fixed": 2.0}, "sigma": {"fixed": 1.0}}
    roles = {"exposure": None, "truncation": "low", "censoring": "high"}
    model = quick("lognormal", per_parameter=truth, **roles).fit(X, y)
    assert_calibrated(model, X, y)
    assert_allclose(diagnostics.actual_vs_expected(model, X, y, "low")["ratio"], 1, atol=0.07)
    spread = diagnostics.actual_vs_expected(model, X, y, "high", "variance")
    assert_allclose(spread["ratio"][:2], 1, atol=0.1)


def test_scores_and_their_paired_standard_errors(fitted, quick, X, y):
    flat, normal = quick("poisson", n_estimators=0).fit(X, y), quick("normal").fit(X, y)
    other = LinearRegression().fit(X[["Exposure"]], y)
    other = make_pipeline(FunctionTransformer(lambda X: X[["Exposure"]]), other)
    models = {"flat": flat, "fitted": fitted, "normal": normal, "other": other}
    table = diagnostics.compare_models(models, X, y)
    for score, method in (("log_likelihood", "logpdf"), ("crps", "crps")):
        old, new = (getattr(model.predict_dist(X), method)(y) for model in (flat, fitted))
        found = table.filter(like=score).loc["fitted"]
        assert_allclose(found, [new.mean(), (new - old).mean(), stats.sem(new - old)])
    units = X["Exposure"]
    deviance = mean_poisson_deviance(y / units, other.predict(X) / units, sample_weight=units)
    assert_allclose(table.loc["other", "deviance"], deviance)
    assert table["log_likelihood"].isna().tolist() == [False, False, True, True]


def test_premium_change_by_hand():
    dist = Poisson().distribution(mean=[1, 1, 3, 9], exposure=[1, 2, 1, 0])
    X, current = pd.DataFrame({"g": list("aabb")}), [2, 2, 2, 0]
    table = diagnostics.premium_change(dist, X, current, bands=[-0.1, 0.1])
    assert table["change"].to_dict() == {"under -10%": -0.5, "-10% to +10%": 0, "from +10%": 0.5}
    table = diagnostics.premium_change(dist, X, current, "g", bands=[-0.1, 0.1])
    assert_allclose(table, [[2, 3, 4 / 3, 1, -0.25, 1 / 3, 2 / 3, 0], [1, 1, 2, 3, 0.5, 0, 0, 1]])


def test_loss_changes_stop_at_the_lowest_validation_loss(quick, X, y):
    model = quick("poisson", n_estimators=200, early_stopping_rounds=5, cv=0.3)
    model.set_params(smooth=False, average=False).fit(X, y)
    table = diagnostics.loss_changes(model).set_index("round")
    assert table["cumulative_validation"].idxmin() == table["stopping_time"].iloc[0] > 0
    assert diagnostics.loss_changes(quick(n_estimators=0).fit(X, y)).empty


def test_a_pipeline_is_split_by_its_own_columns(quick, X, y):
    prepare = FunctionTransformer(lambda X: X.assign(VehPower=-X["VehPower"], old=X["VehAge"] > 9))
    pipeline = make_pipeline(prepare, quick()).fit(X, y)
    assert diagnostics.actual_vs_expected(pipeline, X, y, "VehPower").index[0] == "4"
    assert diagnostics.coverage(pipeline, X, y, "old").index.tolist() == ["False", "True"]


def test_refusals_name_their_cause(fitted, quick, X, y):
    pair = distributions.BivariateNormal()
    pair = pair.distribution(**dict.fromkeys(pair.parameters, np.full(len(y), 0.5)))
    heavy = GeneralizedPareto().distribution(scale=np.ones(len(y)), shape=1.5)
    normal = Normal().distribution(mean=np.ones(len(y)), sigma=1)
    for name, arguments, message in [
        *((name, (pair, X, np.c_[y, y]), "one response") for name in TABLES),
        ("lift", (heavy, X, y), "mean is not finite in 6,000 rows"),
        ("gini", (normal, X, y - 1), "never below 0"),
        ("pit_histogram", (Poisson().distribution(mean=y + 1), y / 2), "fractions"),
        ("lift", (normal[:9], X, y), "has 9 rows"),
        ("lift", (fitted, X, y[::-1]), "another order"),
        ("lift", (fitted, X, y, y[::-1]), "baseline has the index of X in another order"),
        ("lift", (fitted, X, y, y.where(y > 0)), "baseline is NaN"),
        ("actual_vs_expected", (fitted, X, y, "region"), "Did you mean 'Region'"),
        ("actual_vs_expected", (fitted, X, y, "Region", "var"), "'mean' or 'variance'"),
        ("premium_change", (fitted, X, y), "current one above 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(diagnostics, name)(*arguments)


def test_a_poisson_times_a_gamma_is_checked_as_its_tweedie(quick, X):
    rng = np.random.default_rng(0)
    counts = rng.poisson(X["Exposure"] / 2)
    y = np.c_[counts, rng.gamma(counts, 100)]
    claim = {"mean": {"fixed": 100.0}, "dispersion": {"fixed": 1.0}}
    model = cg.FrequencySeverity(
        quick("poisson", per_parameter={"mean": {"fixed": 0.5}}),
        quick("gamma", exposure=None, per_parameter=claim),
    ).fit(X, y)
    tweedie = distributions.Tweedie(1.5).distribution(
        mean=50, dispersion=4 * 50**0.5, exposure=X["Exposure"]
    )
    ours, theirs = every_table(model, X, y), every_table(tweedie, X, y[:, 1])
    # Rounding gives some rows each other's draws.
    for name in set(ours) - {"pit_histogram", "quantile_residuals"}:
        pd.testing.assert_frame_equal(ours[name], theirs[name], rtol=1e-4, obj=name)
    scores = [cg.scorers.neg_deviance(model, X, y), cg.scorers.neg_crps(model, X, y)]
    assert_allclose(scores, -theirs["scores"].loc["a", ["deviance", "crps"]], rtol=1e-4)
    with pytest.raises(ValueError, match="whole number"):
        diagnostics.lift(model, X, y[:, ::-1])
    # One column is the counts or the totals, even if those are whole.
    for column, same in ((counts, model.frequency_), (y[:, 1].round(), tweedie)):
        ours, theirs = (diagnostics.limited_means(each, X, column) for each in (model, same))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4)
    for premiums in (tweedie, tweedie.mean()):
        with pytest.raises(ValueError, match="baseline predicts amounts"):
            diagnostics.lift(model, X, counts, premiums)
    for models, response in (
        ({"a": model, "b": tweedie}, y),
        ({"a": tweedie, "b": model}, y[:, 1]),
    ):
        table = diagnostics.compare_models(models, X, response)
        assert_allclose(table["log_likelihood"], tweedie.logpdf(y[:, 1]).mean(), 1e-6)


def test_the_mass_at_each_multiple_of_a_limit_is_spread_over_its_step():
    counts = Poisson().distribution(mean=np.full(2000, 0.7))
    totals = cg.pricing.Compound(counts, Gamma().distribution(mean=9, dispersion=1), 0.7, 3.1)
    y = totals.sample(1, 0)[0]
    assert_allclose(diagnostics.pit_histogram(totals, y, bins=8)["density"], 1, atol=0.15)
    # A density is no rival for that mass.
    tweedie = distributions.Tweedie(1.5).distribution(mean=totals.mean(), dispersion=2)
    table = diagnostics.compare_models({"a": totals[:50], "b": tweedie[:50]}, y[:50])
    assert table["log_likelihood"].isna().tolist() == [False, True]


@pytest.fixture(scope="module")
def insured():
    """The true model of some policies with deductibles and limits, and the claims that are seen."""
    rng, n = np.random.default_rng(0), 2700
    terms = {"Deductible": [np.nan, 300.1, 900], "Limit": [1500.3, 4000]}
    X = pd.DataFrame({"x": rng.random(n)} | {k: rng.choice(v, n) for k, v in terms.items()})
    owner = np.repeat(X.index, rng.poisson(0.8, n))
    loss = pd.Series(1000 * rng.lognormal(0, 1, len(owner)), owner)
    claims = loss[loss >= X["Deductible"].fillna(0)[owner]]
    counts = np.bincount(claims.index, minlength=n)
    claim = {"median": {"fixed": 1000.0}, "sigma": {"fixed": 1.0}}
    model = cg.FrequencySeverity(
        cg.CGBMRegressor("poisson", per_parameter={"mean": {"fixed": 0.8}}),
        cg.CGBMRegressor(
            "lognormal", truncation="Deductible", censoring="Limit", per_parameter=claim
        ),
    )
    return model.fit(X, counts, claims=claims), X, counts, claims


def test_the_report_adds_up_claims_and_says_what_it_checks(
    insured, tmp_path, tables_only, thorough
):
    model, X, counts, claims = insured
    # The CRPS of payments is slow, and is taken from a sample only above 2,500 rows.
    n = 2600 if thorough else 40
    X, counts, own = X[:n], counts[:n], claims[claims.index < n]
    paid = own.clip(upper=X["Limit"][own.index]) - X["Deductible"].fillna(0)[own.index]
    page = cg.report(model, X, counts, tmp_path / "a.html", claims=claims).read_text("utf-8")
    assert f"<dt>Actual total</dt><dd>{paid.sum():,.0f}</dd>" in page
    assert "are of the payments" in page
    assert ("CRPS, on 2,500 rows" in page) == thorough
    page = cg.report(model, X, counts, tmp_path / "b.html").read_text("utf-8")
    assert f"<dt>Actual total</dt><dd>{counts.sum()}</dd>" in page
    assert "of the frequency alone" in page
    unlinked = X.loc[own.index, []].assign(x=0.5).reset_index(drop=True), own.to_numpy()
    with pytest.raises(ValueError, match="cannot be added up by policy"):
        cg.report(model, X, counts, tmp_path / "c.html", claims=unlinked)


def test_totals_under_deductibles_and_limits_are_checked_as_payments(insured):
    model, X, counts, claims = insured
    capped = claims.clip(upper=X["Limit"][claims.index])
    y = np.c_[counts, np.bincount(claims.index, capped, len(X))]
    paid = (capped - X["Deductible"].fillna(0)[claims.index]).sum()
    overall = diagnostics.actual_vs_expected(model, X, y).iloc[0]
    assert overall["actual"] == pytest.approx(paid / len(X))
    claim, low = stats.lognorm(1, scale=1000), X["Deductible"].fillna(0)
    terms = pd.concat([low, X["Limit"]], axis=1).value_counts(normalize=True)
    cost = sum(share * integrate.quad(claim.sf, *term)[0] for term, share in terms.items())
    assert overall["expected"] == pytest.approx(0.8 * cost)
    assert_allclose(diagnostics.pit_histogram(model, X, y, bins=8)["density"], 1, atol=0.2)
    seen = diagnostics.actual_vs_expected(model, X, counts)["expected"]
    assert_allclose(seen, 0.8 * claim.sf(low).mean())
    for wrong, message in (
        (np.c_[counts, np.bincount(claims.index, claims, len(X))], "cap each at its limit"),
        (np.c_[counts, y[:, 1] - counts * low], "deductible included"),
        (y[:, 1], "needs two columns"),
    ):
        with pytest.raises(ValueError, match=message):
            diagnostics.lift(model, X, wrong)
