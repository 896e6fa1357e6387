"""Three quantiles for each of 100,000 rows, against LightGBMLSS, from the features on.

    python -m venv peer && peer/bin/pip install lightgbmlss
    python benchmarks/quantiles.py peer/bin/python

LightGBMLSS pins older libraries, so it runs in an environment of its own. It estimates quantiles
from its default of 1,000 draws a row. Both models have 100 rounds of depth 3.
"""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

ROWS = 100_000
LEVELS = [0.05, 0.5, 0.95]
PEER_NAMES = {"normal": "Gaussian", "gamma": "Gamma", "negative_binomial": "NegativeBinomial"}


def best_seconds(job):
    return min(timeit.repeat(job, number=1, repeat=3))


def ours(name, X, y):
    import cgbm_lgb as cg

    model = cg.CGBMRegressor(name, early_stopping_rounds=None, verbose=False).fit(X, y)
    return best_seconds(lambda: model.predict_dist(X).ppf(np.array(LEVELS)[:, None]))


def peer(name, X, y):
    from importlib import import_module

    import lightgbm as lgb
    import pandas as pd
    from lightgbmlss.model import LightGBMLSS

    own = PEER_NAMES[name]
    model = LightGBMLSS(getattr(import_module(f"lightgbmlss.distributions.{own}"), own)())
    model.train({"max_depth": 3, "verbose": -1}, lgb.Dataset(X, y), num_boost_round=100)
    frame = pd.DataFrame(X)
    return best_seconds(lambda: model.predict(frame, pred_type="quantiles", quantiles=LEVELS))


def draw(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((ROWS, 9))
    mean, spread = np.exp(0.4 * X[:, :2].T)
    if name == "normal":
        return X, rng.normal(mean, spread)
    amounts = rng.gamma(2 / spread, mean * spread / 2)
    return X, amounts if name == "gamma" else rng.poisson(amounts).astype(float)


def main(peer_python):
    print("| family | cgbm-lgb | LightGBMLSS | times as fast |\n|---|---|---|---|")
    for name in PEER_NAMES:
        X, y = draw(name)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder) / "data.npz", X=X, y=y)
            printed = subprocess.check_output([peer_python, __file__, name, path], text=True)
        own, theirs = ours(name, X, y), float(printed.split()[-1])
        print(f"| `{name}` | {own:.3f} s | {theirs:.2f} s | {theirs / own:.0f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(peer(sys.argv[1], **np.load(sys.argv[2])))
    else:
        main(sys.argv[1])
