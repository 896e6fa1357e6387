"""CPU seconds of the calls that follow a fit, on a simulated book of five years and five perils.

    python benchmarks/after_fit.py [--rows 200000] [--levels 50000] [WORD ...]

With words, only the calls whose names hold one of them are timed. With --levels, the models also
rate by a factor with that many levels. They are fitted to 100,000 rows at most, with few rounds.
"""

import argparse
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np

import cgbm_lgb as cg
from cgbm_lgb import diagnostics

FACTORS = ["DrivAge", "Occupation", "VehAge", "VehPower", "Region", "Postcode"]
LINKS = {"key": "PolicyID", "amount": "Amount", "claim_id": "ClaimID", "date": "LossDate"}
LINKS["period"] = ("Start", "End")
MOST_FITTED = 100_000


def book(rows, levels, seed):
    policies, claims = cg.datasets.simulate_book(rows // 5, random_state=seed)
    costs = claims.groupby(["PolicyID", claims["LossDate"].dt.year.rename("Year")])["Amount"]
    policies = policies.join(costs.sum().clip(0), on=["PolicyID", "Year"]).fillna({"Amount": 0})
    if levels:
        # Levels differ in size and in risk, so the rows with a claim draw them with other chances.
        size, risk = np.random.default_rng(0).lognormal(0, [[1], [0.7]], (2, levels))
        draw = partial(np.random.default_rng(seed).choice, levels, len(policies))
        without, with_claim = (draw(p=own / own.sum()) for own in (size, size * risk))
        policies["Vehicle"] = np.where(policies["Amount"] > 0, with_claim, without).astype(str)
    return policies.rename(columns={"Amount": "Cost"}), claims


def fit(policies, claims):
    features = [*FACTORS, *policies.columns.intersection(["Vehicle"])]
    quick = {"features": features, "n_estimators": 40, "cv": 0.2, "verbose": False}
    frequency = cg.CGBMRegressor("poisson", exposure="Exposure", **quick)
    both = cg.FrequencySeverity(frequency, cg.CGBMRegressor("gamma", **quick), **LINKS)
    each = cg.FrequencySeverity(both.frequency, both.severity)
    perils = cg.Perils(dict.fromkeys(claims["Peril"].unique(), each), peril="Peril", **LINKS)
    tweedie = cg.CGBMRegressor("tweedie", exposure="Exposure", **quick)
    tables = cg.CGBMRegressor("poisson", exposure="Exposure", **quick | {"interactions": 0})
    return {
        "tables": tables.fit(policies, policies["Cost"] > 0),
        "tweedie": tweedie.fit(policies, policies["Cost"]),
        "pair": both.fit(policies, claims=claims),
        "perils": perils.fit(policies, claims=claims),
    }


def tariff_calls(name, make, X, folder):
    """A call uses the results of earlier ones, which are not timed again."""
    tariff, path = cache(make), folder / f"{name}.xlsx"
    workbook = cache(lambda: tariff().to_excel(path) or path)
    return {
        f"{name}: fit": tariff,
        f"{name}: predict": lambda: tariff().predict(X),
        f"{name}: write workbook": workbook,
        f"{name}: read workbook": lambda: cg.Tariff.from_excel(workbook()),
        f"{name}: SQL": lambda: tariff().to_sql(table="policies"),
    }


def calls(models, X, claims, folder):
    perils, current = models["perils"], X["CurrentPremium"]
    result = {
        **tariff_calls("tariff", partial(models["pair"].tariff, X=X), X, folder),
        **tariff_calls("exact tariff", models["tables"].tariff, X, folder),
        "perils: tariff": lambda: perils.tariff(X=X),
        "perils: link claims": lambda: perils.reconcile(X, claims=claims),
        "perils: predict": lambda: perils.predict(X),
    }
    for name in ("pair", "perils"):
        model = models[name]
        result |= {
            f"{name}: portfolio": lambda m=model: m.portfolio(X).summary(),
            f"{name}: by postcode": lambda m=model: m.portfolio(X, "Postcode").summary(),
            f"{name}: quantiles": lambda m=model: m.predict_dist(X).ppf(0.99),
        }
    for name in ("tweedie", "pair", "perils"):
        model = models[name]
        y = {"y": X["Cost"]} if name == "tweedie" else {"claims": claims}
        new = {f"{key}_new": value for key, value in y.items()}
        checks = {
            diagnostics.lift: {},
            diagnostics.actual_vs_expected: {"by": "Postcode"},
            diagnostics.reliability: {},
            diagnostics.pit_histogram: {},
            diagnostics.coverage: {},
            diagnostics.limited_means: {},
            diagnostics.findings: {},
            diagnostics.interactions: {},
            diagnostics.fairness: {"protected": "Gender"},
            diagnostics.drift: {"X_new": X, **new},
            cg.report: {"path": folder / "report.html", "baseline": current, "period": "Year"},
        }
        for call, more in checks.items():
            result[f"{name}: {call.__name__}"] = lambda f=call, m=model, k=y | more: f(m, X, **k)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--levels", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    models = fit(*book(min(given.rows, MOST_FITTED), given.levels, seed=1))
    with tempfile.TemporaryDirectory() as folder:
        for name, call in calls(models, *book(given.rows, given.levels, 2), Path(folder)).items():
            if any(word in name for word in given.words):
                start = time.process_time()
                call()
                print(f"{name:32}{time.process_time() - start:8.2f} s", flush=True)


if __name__ == "__main__":
    main()
