import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import cgbm_lgb as cg
from tests._fit.unshrunk.conftest import RATE, drifting_book


def test_alone_it_is_the_poisson_regression_on_time(counts, book):
    X, y = book
    design = np.column_stack([np.ones(len(X)), X["year"] - 2022])

    def means(b):
        return X["exposure"].to_numpy() * np.exp(design @ b)

    best = optimize.root(lambda b: design.T @ (y - means(b)), [0, 0], tol=1e-12).x
    inverse = np.linalg.inv(design.T * means(best) @ design)
    sandwich = inverse @ (design.T * (y.to_numpy() - means(best)) ** 2 @ design) @ inverse
    model = counts(trend="year").fit(X[["year", "exposure"]], y)
    np.testing.assert_allclose(model.predict(X), means(best), rtol=1e-7)
    assert model.trend_["rate"] == pytest.approx(np.expm1(best[1]))
    error = np.exp(best[1]) * sandwich[1, 1] ** 0.5
    assert model.trend_["standard_error"] == pytest.approx(error)


def test_a_drifting_mix_is_no_trend_even_where_the_trees_miss_it(counts):
    X, y, _ = drifting_book(20_000)
    rate, error = counts(trend="year").fit(X, y).trend_
    assert abs(rate - RATE) < 2.5 * error < 0.025
    assert counts(trend="year").fit(X.drop(columns="risk"), y).trend_["rate"] > RATE + 0.1


def test_a_later_book_is_priced_for_its_mix_even_where_the_trees_miss_it(counts):
    X, y, rate = drifting_book(20_000)
    model = counts(trend="year").fit(X, y)
    assert model.fit_summary_["trend"]["drifting_features"] == ["risk"]
    assert model.predict(X).sum() == pytest.approx(y.sum())
    later = model.predict(X.assign(year=X["year"] + 4, risk=X["risk"] + 1.2)).sum()
    truth = (rate * X["exposure"]).sum() * np.exp(0.4 * 1.2) * (1 + RATE) ** 4
    # The three trees alone would leave it about 30% too low.
    assert later == pytest.approx(truth, rel=0.1)


def test_thin_levels_that_drift_are_no_trend(counts):
    rng = np.random.default_rng(0)
    year = rng.integers(2020, 2025, 6000)
    zone = rng.normal(500 + 50 * (year - 2022), 200).clip(0, 999).astype(int)
    X = pd.DataFrame({"year": year, "zone": pd.Categorical(zone)})
    y = rng.poisson(0.5 * np.exp(zone / 400 - 1.25) * (1 + RATE) ** (year - 2022))
    rate, error = counts(trend="year", exposure=None).fit(X, y).trend_
    assert abs(rate - RATE) < 2 * error < 0.035


def test_a_few_rating_cells_with_a_drifting_exposure(counts):
    X = pd.DataFrame([(y, k) for y in range(2020, 2025) for k in range(4)], columns=["year", "k"])
    X["exposure"] = 2e5 * np.exp(0.1 * (X["year"] - 2022) * (X["k"] - 1.5))
    mean = 0.1 * X["exposure"] * np.exp(0.4 * X["k"]) * (1 + RATE) ** (X["year"] - 2022)
    y = np.random.default_rng(0).poisson(mean)
    rate, error = counts(trend="year").fit(X.astype({"k": "category"}), y).trend_
    assert abs(rate - RATE) < 2.5 * error < 0.003


@pytest.mark.slow
def test_a_search_for_settings_keeps_the_trend(book):
    model = cg.CGBMRegressor("poisson", exposure="exposure", trend="year", cv=2)
    rate, error = cg.tuning.tune(model, *book, n_trials=2)[0].trend_
    assert abs(rate - RATE) < 2.5 * error


def test_a_monotone_feature_that_drifts_stays_monotone(counts, book):
    model = counts(trend="year", monotone_constraints={"risk": -1}).fit(*book)
    assert (
        np.diff(model.partial_dependence(book[0].head(5), "risk", grid=range(-3, 4))) <= 0
    ).all()


SETTINGS = {
    "default": {},
    "no smooth terms": {"smooth": False, "average": False},
    "overfitted": {"early_stopping_rounds": None, "n_estimators": 150, "max_depth": 6},
    "no balance": {"balance": False, "cv": 0.3},
    "constrained": {"monotone_constraints": {"risk": 1}, "interactions": 0, "cv": 2},
    "negative binomial": {"distribution": "negative_binomial", "cv": 2},
    "tweedie": {"distribution": "tweedie", "early_stopping_rounds": None, "n_estimators": 5},
}


@pytest.mark.slow
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_every_setting_finds_the_rate(settings):
    X, y, _ = drifting_book(10_000)
    model = cg.CGBMRegressor("poisson", exposure="exposure", trend="year").set_params(**settings)
    rate, error = model.fit(X, y).trend_
    assert abs(rate - RATE) < 2.5 * error < 0.035


@pytest.mark.parametrize(
    ("family", "truncated"), [("gamma", False), ("lognormal", False), ("lognormal", True)]
)
def test_amounts_inflate(counts, family, truncated):
    X, _, mean = drifting_book(5000)
    rng = np.random.default_rng(1)
    y = (
        2000
        * mean
        * (rng.gamma(4, 0.25, 5000) if family == "gamma" else rng.lognormal(0, 0.5, 5000))
    )
    # A fixed deductible hides more of the early claims, which flattens the averages.
    seen = y > (600 if truncated else 0)
    settings = {"truncation": 600.0, "smooth": True} if truncated else {}
    model = counts(family, exposure=None, features=["risk", "area"], trend="year", **settings)
    rate, error = model.fit(X[seen], y[seen]).trend_
    assert abs(rate - RATE) < 2.5 * error < 0.025
    later = model.predict(X.assign(year=2030)) / model.predict(X.assign(year=2028))
    np.testing.assert_allclose(later, (1 + rate) ** 2)
    assert truncated or model.balance_ratio_ == pytest.approx(1, abs=0.03)


def test_an_offset_with_a_trend_of_its_own_leaves_the_rest(counts, book, trended):
    X, y = book
    model = counts(trend="year", offset="index").fit(X.assign(index=0.1 * (X["year"] - 2022)), y)
    difference = np.log1p(trended.trend_["rate"]) - np.log1p(model.trend_["rate"])
    assert difference == pytest.approx(0.1, abs=1e-3)


def test_later_validation_rows_are_scored_on_the_line(counts, book):
    X, y = book
    old = X["year"] < 2024
    stopped = counts(trend="year", early_stopping_rounds=5, n_estimators=None, smooth=False)
    stopped.set_params(average=False)

    def first_change(later):
        stopped.fit(X[old], y[old], X_val=later, y_val=y[~old])
        return stopped.history_["validation"].iloc[0]

    change, later = first_change(X[~old]), X[~old].assign(year=2034)
    assert abs(stopped.trend_["rate"] - RATE) < 2.5 * stopped.trend_["standard_error"]
    # The exposures now make the trend steep. Less of them takes ten years of it out again.
    X = X.assign(exposure=X["exposure"] * 1.2 ** (2024 - X["year"]))
    first_change(X[~old])
    less = later["exposure"] / (1 + stopped.trend_["rate"]) ** 10
    assert first_change(later.assign(exposure=less)) == pytest.approx(change, rel=0.1)


def test_no_tree_splits_on_it_even_as_a_named_feature(counts, book):
    model = counts("negative_binomial", trend="year", features=["year", "risk"]).fit(*book)
    assert model.importance("split").loc["year"].tolist() == [1, 0]
    assert model.importance().loc["year", "mean"] > 0
    assert model.balance_ratio_ == pytest.approx(1)


def test_explanations_follow_the_line(trended, book):
    X, growth = book[0].head(50), 1 + trended.trend_["rate"]
    parts = trended.contributions(X)
    np.testing.assert_allclose(np.exp(parts.sum(axis=1)), trended.predict_params(X)["mean"])
    assert np.polyfit(X["year"], parts["year"], 1)[0] == pytest.approx(np.log(growth))
    curve = trended.partial_dependence(X, "year", grid=range(2020, 2032))
    np.testing.assert_allclose(curve / curve.iloc[0], growth ** np.arange(12))
    assert f"trend in year: {growth - 1:+.2%} a year" in trended._repr_html_()


def test_hold_states_a_later_date_for_predictions_and_exports(trended, book):
    X, held = book[0].drop(columns="year"), trended.hold({"year": 2027})
    expected = trended.predict_params(X.assign(year=2027))["mean"]
    np.testing.assert_allclose(held.predict_params(X)["mean"], expected)
    np.testing.assert_allclose(held.to_lightgbm().predict(held.lightgbm_frame(X)), expected)
    assert json.loads(held.lightgbm_recipe())["features"][0] == {"name": "year", "constant": 2027}


@pytest.mark.parametrize("export", ["to_lightgbm", "to_onnx", "lightgbm_recipe", "tariff"])
def test_an_export_needs_a_date(trended, export):
    with pytest.raises(ValueError, match=r"hold\("):
        getattr(trended, export)()


def test_a_tariff_is_for_the_stated_date(counts, book):
    X, y = book
    model = counts(trend="year", interactions=0).fit(X, y)
    tariff = model.hold({"year": 2027}).tariff()
    np.testing.assert_allclose(
        tariff.predict(X.drop(columns="year")), model.predict(X.assign(year=2027))
    )


def test_a_selected_rate_starts_where_training_ends(trended, book):
    X, selected = book[0], trended.select_trend(0.1)
    np.testing.assert_allclose(selected.predict(X), trended.predict(X))
    last = trended.predict(X.assign(year=2024))
    np.testing.assert_allclose(selected.hold({"year": 2026}).predict(X), 1.21 * last)
    np.testing.assert_allclose(
        trended.hold({"year": 2026})
        .select_trend(0.1)
        .to_lightgbm()
        .predict(trended.lightgbm_frame(X)),
        1.21 * last / X["exposure"],
    )
    assert selected.trend_.tolist() == pytest.approx([0.1, trended.trend_["standard_error"]])
    assert selected.fit_summary_["trend"]["rate"] == trended.trend_["rate"] != 0.1
    assert "selected from 2024: +10.00%" in selected._repr_html_()


def test_a_selected_rate_can_start_later(trended, book):
    X, selected = book[0], trended.select_trend(0, since=2025, standard_error=0.01)
    flat = selected.predict(X.assign(year=2030))
    np.testing.assert_allclose(flat, trended.predict(X.assign(year=2025)))
    assert selected.trend_.tolist() == [0, 0.01]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rate": 4}, "0.04 does for 4%"),
        ({"rate": np.nan}, "rate"),
        ({"rate": 0.04, "standard_error": -1}, "at least 0"),
        ({"rate": 0.04, "since": 2000}, "before 2020"),
        ({"rate": 0.04, "since": "2025-01-01"}, "as a number"),
    ],
)
def test_a_bad_selection_is_refused(trended, arguments, message):
    with pytest.raises(ValueError, match=message):
        trended.select_trend(**arguments)


def test_a_model_without_a_trend_says_so(fitted):
    assert not hasattr(fitted, "trend_")
    with pytest.raises(ValueError, match="has no trend"):
        fitted.select_trend(0.04)


def test_a_file_keeps_the_selection_and_the_date(counts, book, tmp_path):
    X, model = book[0], counts(trend="year", controls=["year", "area"]).fit(*book)
    model = model.select_trend(0.1).hold({"year": 2027})
    model.save(tmp_path / "model")
    loaded = cg.load(tmp_path / "model")
    assert (loaded.predict(X) == model.predict(X)).all()
    assert loaded.to_lightgbm().model_to_string() == model.to_lightgbm().model_to_string()
    assert loaded.trend_.equals(model.trend_)
    assert (loaded.trend, loaded.controls) == ("year", ["year", "area"])


def test_recalibration_moves_the_level_and_keeps_the_rate(trended, book):
    X, y = book[0].assign(year=2026), book[1]
    moved = cg.pricing.recalibrate(trended, X, y)
    assert moved.predict(X).sum() == pytest.approx(y.sum())
    assert moved.trend_.equals(trended.trend_)


def test_the_trend_of_an_init_model_is_estimated_again_and_not_added(counts, book, trended):
    X, y = book
    again = counts(trend="year").fit(X, y, init_model=trended.select_trend(0.5))
    assert again.trend_["rate"] == pytest.approx(trended.trend_["rate"], abs=0.005)
    growth = again.predict(X.assign(year=2027)) / again.predict(X.assign(year=2026))
    np.testing.assert_allclose(growth, 1 + again.trend_["rate"])


@pytest.mark.parametrize(
    ("settings", "first_year"),
    [({}, 2020), ({"trend": "year"}, 2024), ({"trend": "year", "n_estimators": 0}, 2020)],
    ids=["not named", "one year", "frozen"],
)
def test_it_is_kept_where_nothing_is_to_replace_it(counts, book, trended, settings, first_year):
    X, y = (own[book[0]["year"] >= first_year] for own in book)
    again = counts(**settings).fit(X, y, init_model=trended)
    growth = again.predict(X.assign(year=2027)) / again.predict(X.assign(year=2020))
    np.testing.assert_allclose(growth, (1 + trended.trend_["rate"]) ** 7)


def test_an_init_model_with_the_year_as_a_feature_is_refused(counts, book):
    start = counts(features=["year"]).fit(*book)
    with pytest.raises(ValueError, match="'year' as an ordinary feature"):
        counts(trend="year").fit(*book, init_model=start)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distribution": "normal"}, "not proportional to its 'mean'"),
        ({"distribution": "hurdle_poisson"}, "not proportional to its 'claim_rate'"),
        ({"trend": "yaer"}, r"no column 'yaer' \(the trend\)"),
        ({"trend": "area"}, "unless it holds years"),
        ({"trend": "exposure"}, "both as a trend"),
        ({"monotone_constraints": {"year": 1}}, "a trend takes none"),
        ({"interactions": [("year", "risk")]}, "an effect of its own"),
        ({"per_parameter": {"mean": {"fixed": 0.5}}}, "is fixed"),
    ],
)
def test_settings_that_cannot_have_a_trend_are_refused(counts, book, settings, message):
    with pytest.raises(ValueError, match=message):
        counts(trend="year").set_params(**settings).fit(*book)


def test_rows_that_cannot_show_a_trend_are_refused(counts, book):
    X, y = book
    for frame, response, message in [
        (X.assign(year=2024), y, "at least two dates.*fit without trend="),
        (X, y.where(X["year"] == 2024, 0), "none before the last"),
        (X.assign(copy=X["year"].astype(str)), y, "above all 'copy', explain 100%"),
    ]:
        with pytest.raises(ValueError, match=message):
            counts(trend="year").fit(frame, response)


def test_a_feature_that_nearly_tells_the_date_is_named(counts, book):
    X, y = book
    dated = X.assign(time=X["year"] + np.random.default_rng(0).random(len(X)))
    with pytest.warns(UserWarning, match="above all 'year', explain 96%"):
        counts(trend="time").fit(dated, y)


@pytest.mark.parametrize("as_dates", [False, True])
def test_a_policys_years_are_still_found(counts, as_dates):
    rng = np.random.default_rng(0)
    first = pd.DataFrame(
        {
            "age": rng.integers(18, 80, 700),
            "value": rng.integers(50, 500, 700) * 100.0,
            "area": rng.choice([*"abcdefgh"], 700),
            "day": rng.integers(365, size=700),
        }
    )
    X = pd.concat([first.assign(year=2020 + k, age=first["age"] + k) for k in range(4)])
    X, days = X.drop(columns="day").reset_index(drop=True), X["day"].to_numpy()
    if as_dates:
        X["year"] = pd.to_datetime(X["year"].astype(str)) + pd.to_timedelta(days, "D")
    model = counts(exposure=None, trend="year").fit(X, rng.poisson(0.3, len(X)))
    groups = model.fit_summary_["groups"]
    assert "'value'" in groups
    assert "'year'" not in groups.replace("net of 'year'", "")
