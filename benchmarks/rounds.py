"""The time of a round for every family, inside LightGBM and outside it.

    python benchmarks/rounds.py [name ...]

Inside is the time in LightGBM's two calls: update, and eval_train, which copies out the scores.
Outside is all the rest of a round: links, gradients and the training loss. There are nine normal
features, and trees of depth 3 that grow on all rows.
"""

import sys
import time
from unittest import mock

import lightgbm as lgb
import numpy as np

import cgbm_lgb as cg
from cgbm_lgb.distributions import FAMILIES, LOG, POSITIVE, Family, Spliced, Tweedie

SIZES = {5_000: 60, 600_000: 12}


class DensityOnly(Family):
    """The log-logistic distribution, as a user would write it."""

    links = {"scale": LOG, "shape": LOG}
    support = POSITIVE

    def logpdf(self, y, scale, shape):
        odds = (y / scale) ** shape
        return np.log(shape * odds / y) - 2 * np.log1p(odds)


# Typical values of the parameters, by name. Any other is 1.
TYPICAL = {"correlation": 0.3, "df": 6, "partial_mean": 0.4, "precision": 5, "claim_rate": 0.1}
TYPICAL |= {"zero_probability": 0.3, "one_probability": 0.2, "count_rate": 0.3, "tail": 2}
TYPICAL |= {"tail_probability": 0.1, "tail_shape": 0.3, "shape": 0.8, "tail_scale": 3}

# The family that is fitted, the one that is drawn from, and the quantiles of any bounds.
CASES = {name: (family(), family(), {}) for name, family in FAMILIES.items()} | {
    "spliced": (Spliced(threshold=4), Spliced(threshold=4), {}),
    "spliced, gamma body": (Spliced("gamma", 4), Spliced("gamma", 4), {}),
    "tweedie": (Tweedie(1.5), Tweedie(1.5), {}),
    "density only": (DensityOnly(), FAMILIES["burr"](), {}),
}
for name in ("gamma", "lognormal"):
    family = FAMILIES[name]()
    CASES[f"{name}, 10% censored"] = family, family, {"censoring": 0.9}
    CASES[f"{name}, censored and truncated"] = family, family, {"censoring": 0.9, "truncation": 0.2}


def draw(source, bounds, n_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2 * n_rows, 9))
    # Counts and pure premiums have 0.1 claims a row, as in motor insurance.
    typical = TYPICAL | ({"mean": 0.1} if source.discrete or source.name == "beta" else {})
    typical |= {"dispersion": 20} if source.name == "tweedie" else {}
    values = {
        name: link.shifted(np.full(len(X), float(typical.get(name, 1))), 0.3 * np.tanh(x))
        for (name, link), x in zip(source.links.items(), X.T, strict=False)
    }
    y = source.distribution(**values).sample(1, rng)[0]
    bounds = {role: float(np.quantile(y, level)) for role, level in bounds.items()}
    seen = (
        np.flatnonzero(y >= bounds["truncation"]) if "truncation" in bounds else np.arange(len(y))
    )
    return X[seen[:n_rows]], y[seen[:n_rows]], bounds


def milliseconds(family, X, y, bounds, rounds):
    """The median round's time inside LightGBM, and outside it."""
    stamps = []

    def timed(name):
        method = getattr(lgb.Booster, name)

        def call(*arguments, **keywords):
            start = time.perf_counter()
            result = method(*arguments, **keywords)
            stamps.append((name == "update", start, time.perf_counter() - start))
            return result

        return mock.patch.object(lgb.Booster, name, call)

    model = cg.CGBMRegressor(
        family,
        n_estimators=rounds + 1,
        early_stopping_rounds=None,
        verbose=False,
        split_on_sample=False,
        **bounds,
    )
    with timed("update"), timed("eval_train"):
        model.fit(X, y)
    updates, starts, durations = np.transpose(stamps)
    firsts = np.flatnonzero(updates)[:: len(family.parameters)]
    inside = np.add.reduceat(durations, firsts)[:-1]
    return 1e3 * np.median(inside), 1e3 * np.median(np.diff(starts[firsts]) - inside)


if __name__ == "__main__":
    print("| family |", *(f"{n:,} rows: inside | outside | ratio |" for n in SIZES))
    print("|---" * 7 + "|")
    for name in sys.argv[1:] or CASES:
        family, source, levels = CASES[name]
        cells = []
        for n_rows, rounds in SIZES.items():
            inside, outside = milliseconds(family, *draw(source, levels, n_rows), rounds)
            cells.append(f"{inside:.1f} | {outside:.1f} | {outside / inside:.2f} |")
        print(f"| {name} |", *cells, flush=True)
