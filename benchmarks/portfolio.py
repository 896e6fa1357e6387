"""The 99.5% VaR of all freMTPL2 policies, against 10,000 years simulated in NumPy.

    python benchmarks/portfolio.py FOLDER

Both start from a fitted model and the table of policies. Each runs in a process of its own, whose
peak memory includes the libraries and the data. The simulation is a thrifty one: it draws only the
policies that have a claim, and not a count for every policy and year.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

LEVEL, YEARS = 0.995, 10_000


def fit(folder, severity, path):
    policies, claims = cg.datasets.load_fremtpl2(folder), cg.datasets.load_fremtpl2_claims(folder)
    shared = {"features": FEATURES, "max_depth": 3, "verbose": False}
    constant = {"tail_shape": {"n_estimators": 0}} if severity == "spliced" else None
    model = cg.FrequencySeverity(
        cg.CGBMRegressor("negative_binomial", exposure="Exposure", **shared),
        cg.CGBMRegressor(severity, per_parameter=constant, **shared),
        balance=severity == "gamma",
    )
    model.fit(policies, policies["ClaimNb"], claims=claims).save(path)


def by_transform(model, policies):
    return f"{model.portfolio(policies, parameter_risk=False).ppf(LEVEL)[0]:,.0f}"


def by_simulation(model, policies):
    """A negative binomial is a Poisson number of clusters, each of logarithmic size."""
    rng, predicted = np.random.default_rng(0), model.predict_dist(policies)
    mean, size = predicted.counts.parameters["mean"], predicted.counts.parameters["size"]
    clusters, odds = predicted.exposure * size * np.log1p(mean / size), mean / (mean + size)
    edges, amounts = np.cumsum(clusters), predicted.amounts
    totals = np.empty(YEARS)
    for year in range(YEARS):
        rows = np.searchsorted(edges, np.sort(rng.random(rng.poisson(edges[-1]))) * edges[-1])
        rows = np.repeat(rows, rng.logseries(odds[rows]))
        own = {name: values[rows] for name, values in amounts.parameters.items()}
        totals[year] = amounts.family.sample(rng, **own).sum()
    noise = 1.96 * np.sqrt(LEVEL * (1 - LEVEL) / YEARS)
    low, middle, high = np.quantile(totals, [LEVEL - noise, LEVEL, LEVEL + noise])
    return f"{middle:,.0f} ({low:,.0f} to {high:,.0f})"


def measure(way, folder, path):
    model, policies = cg.load(path), cg.datasets.load_fremtpl2(folder)
    model.predict_dist(policies[:20_000]).cdf(1.0)  # Loads the compiled code.
    start = time.perf_counter()
    value = way(model, policies)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return value, seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def apart(job, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(job, arguments)


def main(folder):
    print(
        "| severity | VaR | time | peak memory | simulated VaR (95% interval) | its time "
        "| times as fast |\n|---|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for severity in ("gamma", "spliced"):
            path = Path(scratch) / severity
            apart(fit, folder, severity, path)
            value, seconds, peak = apart(measure, by_transform, folder, path)
            simulated, slow, _ = apart(measure, by_simulation, folder, path)
            print(
                f"| `{severity}` | {value} | {seconds:.2f} s | {peak:.2f} GB | {simulated} | "
                f"{slow:.1f} s | {slow / seconds:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
