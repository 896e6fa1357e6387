"""``train`` and ``contributions`` against LightGBM's own: python benchmarks/workflow.py FOLDER"""

import sys

import lightgbm as lgb
import numpy as np
from peers.timing import timed

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES


def best_of(repeats, *calls):
    """The least time of each call, taking turns so that both meet the same machine."""
    return np.min([[timed(call)[0] for call in calls] for _ in range(repeats)], axis=0)


def show(task, ours, theirs):
    print(f"| {task} | {ours:.3g} s | {theirs:.3g} s | {ours / theirs:.2f} |", flush=True)


def training(rows, objective, loss="objective", repeats=3):
    label = {
        "poisson": rows["ClaimNb"] / rows["Exposure"],
        "tweedie": rows["ClaimTotal"] / rows["Exposure"],
        "gamma": rows["ClaimTotal"] + 100,
        "regression": np.log1p(rows["ClaimTotal"]),
        "binary": rows["ClaimNb"] > 0,
    }[objective]

    def dataset():
        return lgb.Dataset(rows[FEATURES], label, weight=rows["Exposure"])

    params = {"num_leaves": 31, "verbosity": -1}
    times = best_of(
        repeats,
        lambda: cg.train(
            params | {loss: objective, "weight_is": "exposure" if objective != "binary" else None},
            dataset(),
        ),
        lambda: lgb.train(params | {"objective": objective}, dataset()),
    )
    show(f'`train`, `"{loss}": "{objective}"`, {len(rows):,} rows', *times)


def explaining(rows, leaves):
    model = cg.CGBMRegressor(
        "poisson",
        exposure="Exposure",
        features=FEATURES,
        num_leaves=leaves,
        early_stopping_rounds=None,
    ).fit(rows, rows["ClaimNb"])
    booster, some = model.to_lightgbm(), rows[:100_000]
    frame = model.lightgbm_frame(some)
    model.contributions(some[:10])  # Compiled once, on first use.
    times = best_of(
        1, lambda: model.contributions(some), lambda: booster.predict(frame, pred_contrib=True)
    )
    show(f"`contributions`, 100 trees of {leaves} leaves, 100,000 rows", *times)


if __name__ == "__main__":
    policies = cg.datasets.load_fremtpl2(sys.argv[1])
    learn = policies[policies["LearnTest"] == "L"]
    print("| | cgbm-lgb | LightGBM | ratio |\n|---|---|---|---|")
    for objective in ("poisson", "gamma", "tweedie", "regression", "binary"):
        training(learn, objective)
    training(learn, "poisson", "distribution")
    for size in (60_000, 6000):
        training(learn.sample(size, random_state=0), "poisson", repeats=9)
    for leaves in (8, 31):
        explaining(learn, leaves)
