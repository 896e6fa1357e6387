"""How often ``diagnostics.drift`` gives each verdict, where the truth is known.

Each default fit to ``simulate_motor`` is set against several new periods of each kind.
"""

import argparse
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES, simulate_motor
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=20)
    parser.add_argument("--periods", type=int, default=3, help="of each kind, for each fit")
    parser.add_argument("--old", type=int, default=20_000, help="policies in the old period")
    parser.add_argument("--new", type=int, default=20_000, help="policies in a new period")
    parser.add_argument("--changes", type=int, default=len(CHANGES), help="run the first so many")
    arguments, verdicts = parser.parse_args(), defaultdict(Counter)
    for seed in range(arguments.fits):
        rng = np.random.default_rng(seed)
        old = period(arguments.old, "nothing", rng)
        counts = cg.CGBMRegressor("negative_binomial", exposure="Exposure")
        model = cg.FrequencySeverity(counts, cg.CGBMRegressor("gamma")).fit(*old)
        for change in list(CHANGES)[: arguments.changes] * arguments.periods:
            table = cg.diagnostics.drift(model, *old, *period(arguments.new, change, rng))
            verdicts[change][table.attrs["verdict"]] += 1
    table = pd.DataFrame(verdicts).T.reindex(columns=["keep", "recalibrate", "refit"]).fillna(0)
    print((100 * table / (arguments.fits * arguments.periods)).round().astype(int).to_string())


if __name__ == "__main__":
    main()
