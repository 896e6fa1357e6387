"""Draw docs/dispersion.png: what a boosted dispersion buys, on a simulated motor portfolio.

    python benchmarks/dispersion.py

Two gamma models learn the amounts of half the policies. They are then asked about the policies of
the other half that had exactly one claim.
"""

from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

ATTACHMENT = 10_000
AGES = [18, 21, 24, 27, 30, 35, 40, 50, 90]
VARIANTS = {
    "constant dispersion": ("#e69f00", {"dispersion": {"n_estimators": 0}}),
    "boosted dispersion": ("#0072b2", {}),
}
PANELS = {
    "Two models agree on the mean claim": 0,
    f"and differ on its cost above {ATTACHMENT:,}": ATTACHMENT,
}


def main():
    claims = cg.datasets.simulate_motor(2_000_000).policies.query("ClaimNb > 0")
    learn, test = claims[::2], claims[1::2].query("ClaimNb == 1")
    labels = [f"{low}-{high - 1}" for low, high in pairwise(AGES)]
    band = pd.cut(test["DrivAge"], AGES, right=False, labels=labels)
    x = np.arange(len(labels))

    figure, axes = plt.subplots(1, 2, figsize=(10, 3.7), layout="constrained")
    for name, (colour, settings) in VARIANTS.items():
        model = cg.CGBMRegressor(
            "gamma", exposure="ClaimNb", features=FEATURES, per_parameter=settings, verbose=False
        )
        dist = model.fit(learn, learn["ClaimTotal"]).predict_dist(test)
        for ax, attachment in zip(axes, PANELS.values(), strict=True):
            cost = pd.Series(dist.layer(attachment, np.inf), test.index)
            by_age = cost.groupby(band, observed=True).mean()
            ax.plot(x, by_age, color=colour, linewidth=4 - 1.5 * (not settings), label=name)
            print(f"above {attachment:,}, {name}: {by_age.round().tolist()}")
    for ax, (title, attachment) in zip(axes, PANELS.items(), strict=True):
        actual = (test["ClaimTotal"] - attachment).clip(lower=0).groupby(band, observed=True)
        label = "actual, with a 95% band"
        ax.errorbar(x, actual.mean(), 1.96 * actual.sem(), fmt="o", color="#1c2733", label=label)
        print(f"above {attachment:,}, actual: {actual.mean().round().tolist()}")
        ax.set(xticks=x, xticklabels=labels, xlabel="driver's age", ylabel="cost per claim", ylim=0)
        ax.set_title(title, loc="left", fontweight="bold")
        ax.spines[["top", "right"]].set_visible(False)
    axes[1].legend(frameon=False, title=f"{len(test):,} new simulated claims", alignment="left")
    figure.savefig(Path(__file__).parents[1] / "docs" / "dispersion.png", dpi=130)


if __name__ == "__main__":
    main()
