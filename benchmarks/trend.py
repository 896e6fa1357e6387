"""Whether a trend is found without bias, and its interval covers, while the mix of business drifts.

python benchmarks/trend.py [--part severity] [--first-seed 200] [--books 200] [--setting ...]

Each book has five years, and is fitted for frequency and for severity. Its drivers get younger,
its cars stronger and its customers more urban, in training and in the two years after it.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import cgbm_lgb as cg

YEARS, PRICED = np.arange(2020, 2025), 2026
POLICIES, CLAIMS, SHAPE = 10_000, 2000, 1.2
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


def true_regression(part, X, y):
    """The rate and its standard error from the GLM that made the data, which no fit can beat."""
    young, town = np.exp((18 - X["age"]) / 15), X["area"] == "town"
    columns = [np.ones(len(X)), X["year"] - YEARS.mean(), young, X["power"] / 100, town]
    is_count = part == "frequency"
    design = np.column_stack([*columns, young * town] if is_count else columns).astype(float)
    coefficients = np.log(y.mean()) * np.eye(design.shape[1])[0]
    for _ in range(25):
        mean = np.exp(design @ coefficients) * (X["exposure"].to_numpy() if is_count else 1)
        weights = mean if is_count else np.full(len(X), SHAPE)
        covariance = np.linalg.inv(design.T * weights @ design)
        coefficients += covariance @ design.T @ (weights * (y / mean - 1))
    return np.expm1(coefficients[1]), np.exp(coefficients[1]) * covariance[1, 1] ** 0.5


def draw(part, seed):
    rng = np.random.default_rng(seed)
    X = policies(rng, rng.choice(YEARS, POLICIES if part == "frequency" else CLAIMS))
    later, mean = policies(rng, np.full(POLICIES, PRICED)), true_mean(part, X)
    return X, rng.poisson(mean) if part == "frequency" else rng.gamma(SHAPE, mean / SHAPE), later


def one_book(part, seed, settings):
    X, y, later = draw(part, seed)
    if part == "frequency":
        model = cg.CGBMRegressor("poisson", exposure="exposure")
    else:
        model = cg.CGBMRegressor("gamma", features=["age", "power", "area"])
    model.set_params(trend="year", verbose=False, n_jobs=1, **settings).fit(X, y)
    by_year = (y / X["exposure"] if part == "frequency" else pd.Series(y)).groupby(X["year"]).mean()
    truth, total = true_mean(part, later).sum(), model.segment_totals(later).iloc[0]
    return {
        **model.trend_,
        **dict(zip(["best rate", "best error"], true_regression(part, X, y), strict=True)),
        "raw": np.expm1(np.polyfit(YEARS, np.log(by_year), 1)[0]),
        "total": total["expected"] / truth - 1,
        "total covered": total["lower"] <= truth <= total["upper"],
    }


def summary(part, books):
    def covered(rate, error):
        return ((books[rate] - RATES[part]).abs() < stats.norm.ppf(0.95) * books[error]).mean()

    return {
        "true rate": f"{RATES[part]:+.2%}",
        "line through the yearly averages": f"{books['raw'].mean():+.2%}",
        "`trend_`": f"{books['rate'].mean():+.2%} ± {books['rate'].sem():.2%}",
        "its spread": f"{books['rate'].std():.2%}",
        "its stated error": f"{books['standard_error'].mean():.2%}",
        "its 90% interval covers": f"{covered('rate', 'standard_error'):.1%}",
        "the true GLM's rate": f"{books['best rate'].mean():+.2%}",
        "the true GLM's interval covers": f"{covered('best rate', 'best error'):.1%}",
        "error of the total": f"{books['total'].mean():+.2%} ± {books['total'].sem():.2%}",
        "its 90% band covers": f"{books['total covered'].mean():.1%}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--part", choices=RATES)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--books", type=int, default=200)
    parser.add_argument("--setting", choices=SETTINGS, default="default")
    asked = parser.parse_args()
    warnings.filterwarnings("ignore", "The error of the fit leaves out the error of the trees")
    seeds = range(asked.first_seed, asked.first_seed + asked.books)
    for part in [asked.part] if asked.part else RATES:
        found = pd.DataFrame([one_book(part, seed, SETTINGS[asked.setting]) for seed in seeds])
        print(pd.Series(summary(part, found)).to_frame(part), flush=True)
