"""How few claims are worth learning from: a free fit of each part, against simpler ones.

    python benchmarks/thin_perils.py [REPEATS]

Each figure is a mean loss against the truth, less that of a constant, per 100 claims. It is below 0
where learning pays. Theft has strong effects, and fire has weak ones.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import cgbm_lgb as cg

FEATURES = ["DrivAge", "Gender", "Occupation", "VehAge", "VehPower", "Postcode", "Region"]
DISPERSION = 1.0
ONE_DISPERSION = {"dispersion": {"n_estimators": 0}}


def gains(X, counts, sizes, n_claims, rng):
    share = counts / counts.sum()
    owner, fresh = (rng.choice(len(X), size, p=share) for size in (n_claims, 20_000))
    amounts, later = (rng.gamma(1 / DISPERSION, sizes[own] * DISPERSION) for own in (owner, fresh))
    frequency = cg.CGBMRegressor("poisson", exposure="Exposure", features=FEATURES)
    rates = frequency.fit(X, np.bincount(owner, minlength=len(X))).predict(X)
    flat = X["Exposure"] / X["Exposure"].sum()

    def loss(**arguments):
        model = cg.CGBMRegressor("gamma", features=FEATURES, **arguments)
        return -model.fit(X.iloc[owner], amounts).score(X.iloc[fresh], later)

    constant = loss(n_estimators=0)
    return {
        "frequency": share @ np.log(flat / (rates / rates.sum())),
        "severity, mean only": loss(per_parameter=ONE_DISPERSION) - constant,
        "severity, free": loss() - constant,
    }


def main(repeats):
    warnings.simplefilter("ignore")
    book, rows = cg.datasets.simulate_book(4000, [2025]), []
    X, truth = book.policies, book.true_params(book.policies)
    for peril in ("Theft", "Fire"):
        counts = (truth[f"{peril}__frequency__mean"] * X["Exposure"]).to_numpy()
        sizes = truth[f"{peril}__severity__mean"].to_numpy()
        for n_claims in (5, 15, 30, 100, 300):
            for seed in range(repeats):
                found = gains(X, counts, sizes, n_claims, np.random.default_rng(seed))
                rows.append({"peril": peril, "claims": n_claims, **found})
    table = 100 * pd.DataFrame(rows).set_index(["peril", "claims"])
    print(table.groupby(level=[0, 1], sort=False).agg(["mean", "sem"]).round(1).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
