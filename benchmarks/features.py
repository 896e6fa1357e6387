"""Time and added memory of each feature, by front end and number of rows.

    python -m benchmarks.features [--rows 2000 200000 2000000] [--only WORD ...]

The rows are a simulated book of five years and five perils. Its vehicles are a factor with 50,000
levels, or one for every four rows if that is fewer. Fits have ten fixed rounds, so that they time
the feature and not the trees. Dask has two workers of one thread, and its memory is that of the
larger one. The calls after a fit are the same code for all front ends. Their model prices the
total cost of claims, and is cross-validated on at most 100,000 rows.
"""

import argparse
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import dask.dataframe as dd
import lightgbm as lgb
from distributed import Client, wait

import cgbm_lgb as cg

from .after_fit import FACTORS, LINKS, MOST_FITTED, book
from .peers.page import duration, table
from .peers.timing import measured, peak, reset_peak

ROUNDS, LEVELS, WORKERS = 10, 50_000, 2
MAP = ["Long", "Lat"]
COUNTS = {"distribution": "negative_binomial", "exposure": "Exposure", "verbose": False}
FIXED = {"n_estimators": ROUNDS, "early_stopping_rounds": None}
TERMS = {
    "trees alone": {"features": FACTORS, "smooth": False},
    "smooth terms": {"features": FACTORS, "smooth": True},
    "many levels": {"features": [*FACTORS, "Vehicle"], "smooth": True},
    "a surface": {"features": [*FACTORS, *MAP], "smooth": True, "spatial": MAP},
    "levels and a surface": {
        "features": [*FACTORS, "Vehicle", *MAP],
        "smooth": True,
        "spatial": MAP,
    },
}


def tables(n_rows):
    X, claims = book(n_rows, min(LEVELS, n_rows // 4), seed=19)
    counts = claims.groupby(["PolicyID", claims["LossDate"].dt.year.rename("Year")])["ClaimID"]
    X = X.join(counts.nunique().rename("Count"), on=["PolicyID", "Year"]).fillna({"Count": 0})
    return X.astype({"Vehicle": "category"}), claims


def fit(X, terms, estimator=cg.CGBMRegressor):
    return estimator(**COUNTS, **FIXED, **terms).fit(X, X["Count"])


def train(X, terms):
    rows = lgb.Dataset(X[[*terms["features"], "Exposure"]], X["Count"])
    return cg.train(COUNTS | terms, rows, ROUNDS)


def fit_perils(X, claims):
    settings = FIXED | TERMS["smooth terms"] | {"verbose": False}
    frequency = cg.CGBMRegressor("poisson", exposure="Exposure", **settings)
    each = cg.FrequencySeverity(frequency, cg.CGBMRegressor("gamma", **settings))
    perils = dict.fromkeys(claims["Peril"].unique(), each)
    return cg.Perils(perils, peril="Peril", **LINKS).fit(X, claims=claims)


def fit_costs(X, claims):
    settings = {"features": FACTORS, "n_estimators": ROUNDS, "verbose": False}
    frequency = cg.CGBMRegressor("poisson", exposure="Exposure", **settings)
    pair = cg.FrequencySeverity(frequency, cg.CGBMRegressor("gamma", **settings), **LINKS)
    return pair.fit(X, claims=claims)


def alone(job, *arguments):
    took, _, added = measured(partial(job, *arguments))
    return took, added


def on_cluster(client, X, terms):
    parts = client.persist(dd.from_pandas(X[[*terms["features"], "Exposure", "Count"]], WORKERS))
    wait(parts)
    client.run(reset_peak)
    before = client.run(peak)
    took, _ = alone(fit, parts, terms, cg.dask.DaskCGBMRegressor)
    return took, max(most - before[worker] for worker, most in client.run(peak).items())


def jobs(n_rows, client, folder):
    """By feature and front end, a function that returns seconds and megabytes."""
    X, claims = tables(n_rows)
    for name, terms in TERMS.items():
        yield name, "estimator", partial(alone, fit, X, terms)
        yield name, "`cg.train`", partial(alone, train, X, terms)
        yield name, "Dask", partial(on_cluster, client, X, terms)
    yield "perils", "estimator", partial(alone, fit_perils, X, claims)
    # The arguments of alone() are found before its clock starts.
    model = cache(lambda: fit_costs(*tables(min(n_rows, MOST_FITTED))))
    tariff = cache(lambda: model().tariff(X=X))
    report = partial(cg.report, X=X, claims=claims, path=folder / "report.html")
    yield "bands", "any", lambda: alone(model().predict_confidence, X)
    yield "tariff", "any", lambda: alone(lambda _: tariff(), model())
    yield "workbook", "any", lambda: alone(tariff().to_excel, folder / "tariff.xlsx")
    yield "report", "any", lambda: alone(report, model())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", type=int, default=[2000, 200_000, 2_000_000])
    parser.add_argument("--only", nargs="+", default=[""], help="words of a feature or front end")
    given, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with (
        Client(n_workers=WORKERS, threads_per_worker=1, **on_loopback) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        # Imports and compiling are not timed. Large tables have compiled code of their own.
        X, claims = tables(2 * MOST_FITTED if max(given.rows) >= MOST_FITTED else max(given.rows))
        on_cluster(client, X, TERMS["smooth terms"])
        fit(X, TERMS["smooth terms"])
        fit_costs(X, claims).predict_confidence(X)
        for n_rows in given.rows:
            for feature, front_end, job in jobs(n_rows, client, Path(folder)):
                if any(word in f"{feature} {front_end}" for word in given.only):
                    took, added = job()
                    names = {"feature": feature, "through": front_end}
                    row = rows.setdefault((feature, front_end), names)
                    row[f"{n_rows:,} rows"] = f"{duration(took)}, {added:,.0f} MB"
    print(table(list(rows.values())))


if __name__ == "__main__":
    main()
