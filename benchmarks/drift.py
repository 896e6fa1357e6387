"""How often ``diagnostics.drift`` gives each verdict, where the truth is known.

Each default fit to ``simulate_motor`` is set against several new periods of each kind.
"""

import argparse
from collections import Counter, defaultdict
from itertools import chain

import numpy as np
import pandas as pd

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES, load_fremtpl2, simulate_motor
from cgbm_lgb.distributions import Gamma, NegativeBinomial

#: Each change gives the factors on the true frequency and severity of some policies.
CHANGES = {
    "nothing": lambda X: (1, 1),
    "more young drivers": lambda X: (1, 1),
    "frequency +10%": lambda X: (1.1, 1),
    "severity +10%": lambda X: (1, 1.1),
    "frequency +40% under age 30": lambda X: (1 + 0.4 * (X["DrivAge"] < 30), 1),
    "severity +30% in one region": lambda X: (1, 1 + 0.3 * (X["Region"] == "South")),
}


def period(rows, change, rng):
    policies, counts, amounts = simulate_motor(rows, rng)
    if change == "more young drivers":
        chance = 1 + 2 * (policies["DrivAge"] < 30)
        chosen = rng.choice(rows, rows, p=chance / chance.sum())
        policies, counts, amounts = (
            own.iloc[chosen].reset_index(drop=True) for own in (policies, counts, amounts)
        )
    frequency, severity = CHANGES[change](policies)
    number = NegativeBinomial().distribution(
        exposure=policies["Exposure"], mean=counts["mean"] * frequency, size=counts["size"]
    )
    number = number.sample(1, rng)[0]
    total = Gamma().distribution(
        exposure=number, mean=amounts["mean"] * severity, dispersion=amounts["dispersion"]
    )
    return policies[[*FEATURES, "Exposure"]], np.column_stack([number, total.sample(1, rng)[0]])


def fit(X, y, counts):
    frequency = cg.CGBMRegressor(counts, exposure="Exposure")
    return cg.FrequencySeverity(frequency, cg.CGBMRegressor("gamma")).fit(X, y)


def simulated(seed):
    """Each kind of new period four times, beside an old one of the same size."""
    rng = np.random.default_rng(seed)
    old = period(20_000, "nothing", rng)
    model = fit(*old, "negative_binomial")
    for change in [*CHANGES] * 4:
        yield change, cg.diagnostics.drift(model, *old, *period(20_000, change, rng))


def shuffled(seed, policies):
    """Six random parts of one real portfolio, between which nothing has changed."""
    rows = np.random.default_rng(seed).permutation(len(policies))[:300_000].reshape(6, -1)
    old, *others = (
        (own[[*FEATURES, "Exposure"]], own[["ClaimNb", "ClaimTotal"]])
        for own in (policies.iloc[chosen] for chosen in rows)
    )
    model = fit(*old, "poisson")
    for new in others:
        yield "nothing, on freMTPL2", cg.diagnostics.drift(model, *old, *new)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="with freMTPL2, to run on that too")
    parser.add_argument("--fits", type=int, default=15)
    arguments, verdicts = parser.parse_args(), defaultdict(Counter)
    policies = arguments.folder and load_fremtpl2(arguments.folder)
    for seed in range(arguments.fits):
        for change, table in chain(
            simulated(seed), shuffled(seed, policies) if arguments.folder else ()
        ):
            verdicts[change][table.attrs["verdict"]] += 1
    table = pd.DataFrame(verdicts).T.reindex(columns=["keep", "recalibrate", "refit"])
    print(table.fillna(0).astype(int).to_string())


if __name__ == "__main__":
    main()
