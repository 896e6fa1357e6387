"""The error in the average ground-up mean, where deductibles hide 20% and limits cap 10%.

    python benchmarks/incomplete.py

Each problem has 50,000 losses and default settings. Deductibles and limits vary by row.
"""

import numpy as np
import pandas as pd

import cgbm_lgb as cg

ROWS = 50_000
SEEDS = range(5)


def error(name, slope, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((ROWS, 5))).add_prefix("x")
    family = cg.distributions.get_family(name)
    level = np.exp(7 + 0.4 * np.sin(1.5 * X["x0"]) + 0.25 * X["x1"] + 0.3 * (X["x2"] > 0))
    spread = 0.8 * np.exp(slope * np.tanh(X["x1"] + X["x3"]))
    truth = family.distribution(**dict(zip(family.parameters, (level, spread), strict=True)))
    y = truth.sample(1, rng)[0]
    X["deductible"] = rng.choice(np.quantile(y, [0.1, 0.2, 0.3]), ROWS)
    X["limit"] = rng.choice(np.quantile(y, [0.85, 0.9, 0.95]), ROWS)
    seen = y >= X["deductible"]
    model = cg.CGBMRegressor(name, truncation="deductible", censoring="limit", verbose=False)
    model.fit(X[seen], np.minimum(y, X["limit"])[seen])
    return model.predict(X).mean() / truth.mean().mean() - 1


if __name__ == "__main__":
    print("| family | spread |", " | ".join(f"seed {seed}" for seed in SEEDS), "|")
    print("|---" * (2 + len(SEEDS)) + "|")
    for name in ("gamma", "lognormal"):
        for spread, slope in {"constant": 0.0, "varies": 0.25}.items():
            errors = " | ".join(f"{error(name, slope, seed):+.1%}" for seed in SEEDS)
            print(f"| `{name}` | {spread} | {errors} |", flush=True)
