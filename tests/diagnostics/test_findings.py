import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cgbm_lgb as cg
from cgbm_lgb import diagnostics
from cgbm_lgb.distributions import (
    Gamma,
    GeneralizedPareto,
    LogNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    Tweedie,
    ZeroAdjustedGamma,
)


def portfolio(n, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.integers(18, 80, n),
        "region": pd.Categorical.from_codes(rng.binomial(5, 0.3, n), list("abcdef")),
        "risk": rng.lognormal(0, 0.3, n),
        "years": rng.uniform(0.05, 1, n),
    }
    # Correlated with the age, and so an echo of its faults.
    columns["licence"] = columns["age"] - rng.integers(0, 18, n)
    return pd.DataFrame(columns)


def found(truth, model, X):
    return diagnostics.findings(model, X, truth.sample(1, 1)[0])


TRUTHS = {
    "counts": lambda X: NegativeBinomial().distribution(
        exposure=X["years"], mean=0.2 * X["risk"], size=0.5
    ),
    "skewed": lambda X: LogNormal().distribution(median=X["risk"], sigma=2),
    "infinite variance": lambda X: GeneralizedPareto().distribution(scale=X["risk"], shape=0.7),
    "zeros": lambda X: Tweedie(1.5).distribution(exposure=X["years"], mean=X["risk"], dispersion=9),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_the_true_model_passes_in_nine_seeds_of_ten(name):
    X = portfolio(1500)[["age", "region", "risk", "years"]]
    truth = TRUTHS[name](X)
    passed = []
    for y in truth.sample(30, 0):
        counts = diagnostics.pit_histogram(truth, y, bins=10)["density"] * 150
        covered = diagnostics.coverage(truth, y)["actual"].item()
        flat, nominal = stats.chisquare(counts).pvalue > 0.01, abs(covered - 0.9) < 0.02
        passed.append([flat, nominal, diagnostics.findings(truth, X, y).empty])
    assert (np.mean(passed, axis=0) >= 0.9).all()


def test_a_biased_segment_is_named_once_with_its_own_figures():
    X = portfolio(30_000)
    young, model = X["age"] < 21, Poisson().distribution(exposure=X["years"], mean=X["risk"])
    y = np.random.default_rng(1).poisson(model.mean() * (1 + 0.5 * young))
    ratio = y[young].sum() / model.mean()[young].sum()
    table = diagnostics.findings(model, X, y).query("kind == 'mean'")
    assert table["ratio"].tolist() == [pytest.approx(ratio)]
    assert table["message"][0].startswith(
        f"Claims are {ratio - 1:.0%} above prediction for age under 21"
    )


def test_a_gross_bias_is_not_taken_for_a_dispersion():
    X = portfolio(4000)
    truth, model = (Normal().distribution(mean=b * (X["region"] == "c"), sigma=1) for b in (3, 0))
    table = found(truth, model, X)
    assert table["kind"].tolist() == ["mean", "tail"]
    assert "above prediction for region = c" in table["message"][0]
    assert table["message"][1].endswith("The faults above may cause this.")


def test_a_bias_shows_without_a_finite_mean():
    X = portfolio(4000)
    truth, model = (
        GeneralizedPareto().distribution(scale=1 + b * (X["age"] > 60), shape=1.2) for b in (2, 0)
    )
    assert found(truth, model, X).loc[0, ["kind", "feature"]].tolist() == ["mean", "age"]


@pytest.mark.parametrize(
    "make",
    [
        lambda X, spread: Gamma().distribution(mean=X["risk"], dispersion=spread),
        lambda X, spread: NegativeBinomial().distribution(mean=X["risk"], size=1 / spread),
        lambda X, spread: Tweedie(1.5).distribution(mean=X["risk"], dispersion=9 * spread),
    ],
)
def test_a_constant_dispersion_is_named(make):
    X = portfolio(10_000)
    table = found(make(X, 0.5 + 1.5 * (X["age"] < 30)), make(X, 0.7), X)
    assert "mean" not in set(table["kind"])
    message = table.query("kind == 'dispersion' and feature == 'age'")["message"]
    assert message.str.contains("age under (?:29|30|31).* dispersion is too low").any()


def test_too_many_claims_show_before_their_amounts_do():
    X = portfolio(4000)
    truth, model = (
        ZeroAdjustedGamma().distribution(
            claim_rate=0.1 + more * (X["region"] == "b"), severity=1, dispersion=9
        )
        for more in (0.1, 0)
    )
    (finding,) = found(truth, model, X).itertuples()
    assert finding.message.startswith("Claims are more frequent than predicted for region = b")


def test_too_light_a_tail_is_named():
    X = portfolio(5000)
    truth = LogNormal().distribution(median=X["risk"], sigma=1)
    table = found(truth, Gamma().distribution(mean=truth.mean(), dispersion=0.87), X)
    assert table["kind"].tolist() == ["tail"]
    assert table["message"][0].startswith("The upper tail is too light")


def test_a_wrong_variance_makes_no_finding_about_the_mean():
    X = portfolio(3000)
    truth = LogNormal().distribution(median=X["risk"], sigma=1.5)
    model = Gamma().distribution(mean=truth.mean(), dispersion=0.1)
    kinds = [set(diagnostics.findings(model, X, y)["kind"]) for y in truth.sample(20, 0)]
    assert sum("mean" in each for each in kinds) <= 1


def test_a_missed_factor_is_found_but_not_the_claims_themselves(quick):
    policies = cg.datasets.simulate_motor(15_000).policies
    features = [name for name in cg.datasets.FEATURES if name not in ("BonusMalus", "Region")]
    model = quick(features=features, n_estimators=60).fit(policies, policies["ClaimNb"])
    named = set(diagnostics.findings(model, policies, policies["ClaimNb"])["feature"])
    assert "BonusMalus" in named
    assert not named & {"ClaimNb", "ClaimTotal", "IDpol"}
    only = diagnostics.findings(model, policies, policies["ClaimNb"], by=["VehGas"])
    assert "BonusMalus" not in set(only["feature"])


def test_frequencies_with_weights_get_the_findings_of_their_counts():
    X = portfolio(8000)
    counts = np.random.default_rng(1).poisson(X["years"] * (1 + (X["region"] == "b")))
    rates = Poisson().distribution(mean=np.ones(len(X)))
    weighted = diagnostics.findings(rates, X, counts / X["years"], sample_weight=X["years"])
    exposed = diagnostics.findings(Poisson().distribution(mean=1, exposure=X["years"]), X, counts)
    pd.testing.assert_series_equal(weighted["z"], exposed.query("kind == 'mean'")["z"])


@pytest.mark.parametrize("y", [[0], [0] * 10, [0] * 9 + [1e9]])
def test_a_few_rows_show_nothing(y):
    assert diagnostics.findings(Poisson().distribution(mean=np.full(len(y), 0.05)), y).empty


def test_the_number_of_claims_is_no_missed_factor_of_their_total():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"number": rng.poisson(2, 2000)})
    total = cg.distributions.Tweedie(1.5).distribution(mean=np.full(2000, 2), dispersion=2**0.5)
    assert cg.diagnostics.findings(total, X, rng.gamma(X["number"])).empty
