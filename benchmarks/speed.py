"""Fitting and scoring against plain LightGBM, on the learning rows of freMTPL2.

    python benchmarks/speed.py [FOLDER]

Contenders take turns, so that a slow spell of the machine falls on all of them, and each time
is the median of its turns. Memory is measured in a new process for each fit, on Linux only.
"""

import argparse
import multiprocessing

import lightgbm as lgb
import numpy as np
from peers import timing

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

ROUNDS = 100
DEPTH = 3


def learning_rows(folder):
    policies = cg.datasets.load_fremtpl2(folder)
    return policies[policies["LearnTest"] == "L"]


def fit_lightgbm(learn):
    settings = {"objective": "poisson", "max_depth": DEPTH, "num_leaves": 2**DEPTH, "verbose": -1}
    expected = learn["Exposure"] * learn["ClaimNb"].sum() / learn["Exposure"].sum()
    data = lgb.Dataset(learn[FEATURES], learn["ClaimNb"], init_score=np.log(expected))
    return lgb.train(settings, data, ROUNDS)


def fit_cyclic(learn):
    model = cg.CGBMRegressor(
        "negative_binomial",
        exposure="Exposure",
        features=FEATURES,
        n_estimators=ROUNDS,
        early_stopping_rounds=None,
        max_depth=DEPTH,
        verbose=False,
    )
    return model.fit(learn, learn["ClaimNb"])


def megabytes(fit, folder):
    learn = learning_rows(folder)
    return timing.measured(lambda: fit(learn))[1:]


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def row(what, ours, theirs, unit):
    ratio = f"{ours / theirs:.{2 if ours > 0.1 * theirs else 3}f}"
    print(f"| {what} | {ours:.3g} {unit} | {theirs:.3g} {unit} | {ratio} |", flush=True)


def main(folder):
    learn = learning_rows(folder)
    print("| | cgbm-lgb | LightGBM | ratio |\n|---|---|---|---|")
    ours, theirs = timing.seconds(lambda: fit_cyclic(learn), lambda: fit_lightgbm(learn))
    row("fit, against two Poisson fits", ours, 2 * theirs, "s")
    if timing.PEAK.exists():
        ours, theirs = (in_new_process(megabytes, f, folder) for f in (fit_cyclic, fit_lightgbm))
        row("peak memory of the process, against one fit", ours[0], theirs[0], "MB")
        row("peak memory added by the fit, against one fit", ours[1], theirs[1], "MB")

    model = fit_cyclic(learn)
    boosters = {name: booster for name, (booster,) in model.boosters_.items()}

    def predict_lightgbm(encoded):
        return {name: booster.predict(encoded) for name, booster in boosters.items()}

    # LightGBM gets its features ready-made, while our time includes encoding the frame.
    encoded = model.lightgbm_frame(learn)
    matrix = np.ascontiguousarray(encoded)
    ours, theirs = timing.seconds(
        lambda: model.predict_params(learn), lambda: predict_lightgbm(matrix)
    )
    row(f"`predict_params`, {len(learn):,} rows", ours * 1e3, theirs * 1e3, "ms")
    one, encoded_one = learn.iloc[:1], encoded.iloc[:1]
    ours, theirs = timing.seconds(
        lambda: model.predict_params(one), lambda: predict_lightgbm(encoded_one), calls=200
    )
    row("`predict_params`, a frame of one row", ours * 1e3, theirs * 1e3, "ms")

    predicted = model.predict_params(learn)
    difference = max(
        np.abs(predicted[name] / np.exp(model.intercepts_[name] + raw) - 1).max()
        for name, raw in predict_lightgbm(matrix).items()
    )
    print(f"\nTrees: {model.n_trees_}. Largest relative difference: {difference:.1e}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="as for cgbm_lgb.datasets.load_fremtpl2")
    main(parser.parse_args().folder)
