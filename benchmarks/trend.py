"""Whether a trend is found without bias, and its interval covers, while the mix of business drifts.

python benchmarks/trend.py [books] [setting]

Each book has five years, and is fitted for frequency and for severity. Its drivers get younger,
its cars stronger and its customers more urban, in training and in the two years after it.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import cgbm_lgb as cg

YEARS, PRICED = np.arange(2020, 2025), 2026
POLICIES, CLAIMS = 10_000, 2000
RATES = {"frequency": -0.03, "severity": 0.06}
SETTINGS = {
    "default": {},
    "no smooth terms": {"smooth": False, "average": False},
    "20 rounds": {"early_stopping_rounds": None, "n_estimators": 20},
}


def policies(rng, year):
    since = year - YEARS[0]
    urban = rng.random(len(year)) < 0.25 + 0.05 * since
    return pd.DataFrame(
        {
            "year": year,
            "age": rng.normal(48 - since, 13).clip(18, 85).round(),
            "power": rng.normal(90 + 2 * since, 25).clip(40, 200).round(),
            "area": np.where(urban, "town", rng.choice(["coast", "hills", "plain"], len(year))),
            "exposure": rng.uniform(0.5, 1, len(year)),
        }
    )


def true_mean(part, X):
    young, strong, town = np.exp((18 - X["age"]) / 15), (X["power"] - 90) / 25, X["area"] == "town"
    growth = (1 + RATES[part]) ** (X["year"] - YEARS[0])
    if part == "frequency":
        effects = young + 0.1 * strong + 0.4 * town + 0.3 * young * town
        return 0.12 * X["exposure"] * np.exp(effects) * growth
    return 2000 * np.exp(0.4 * young + 0.25 * strong + 0.2 * town) * growth


def one_book(part, seed, settings):
    rng = np.random.default_rng(seed)
    X = policies(rng, rng.choice(YEARS, POLICIES if part == "frequency" else CLAIMS))
    later, mean = policies(rng, np.full(POLICIES, PRICED)), true_mean(part, X)
    if part == "frequency":
        model, y = cg.CGBMRegressor("poisson", exposure="exposure"), rng.poisson(mean)
    else:
        model = cg.CGBMRegressor("gamma", features=["age", "power", "area"])
        y = rng.gamma(1.2, mean / 1.2)
    model.set_params(trend="year", verbose=False, n_jobs=1, **settings).fit(X, y)
    by_year = (y / X["exposure"] if part == "frequency" else pd.Series(y)).groupby(X["year"]).mean()
    truth, total = true_mean(part, later).sum(), model.segment_totals(later).iloc[0]
    return {
        **model.trend_,
        "raw": np.expm1(np.polyfit(YEARS, np.log(by_year), 1)[0]),
        "total": total["expected"] / truth - 1,
        "total covered": total["lower"] <= truth <= total["upper"],
    }


def summary(part, books):
    error = books["rate"] - RATES[part]
    covered = error.abs() < stats.norm.ppf(0.95) * books["standard_error"]
    cells = [
        f"{RATES[part]:+.2%}",
        f"{books['raw'].mean():+.2%}",
        f"{books['rate'].mean():+.2%} ± {error.sem():.2%}",
        f"{error.std():.2%}, {books['standard_error'].mean():.2%}",
        f"{covered.mean():.1%}",
        f"{books['total'].mean():+.2%} ± {books['total'].sem():.2%}",
        f"{books['total covered'].mean():.1%}",
    ]
    return f"| {part} | {' | '.join(cells)} |"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The error of the fit leaves out the error of the trees")
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    chosen = SETTINGS[sys.argv[2] if sys.argv[2:] else "default"]
    print(
        "| | true rate | line through the yearly averages | estimate | its spread, and its stated "
        "error | 90% interval covers | error of the total two years on | its 90% band covers |"
    )
    print("|---" * 8 + "|")
    for part in RATES:
        found = pd.DataFrame([one_book(part, seed, chosen) for seed in range(count)])
        print(summary(part, found), flush=True)
