"""The speed of fitting and scoring. ``scale`` multiplies the rows, for a quick trial."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
from scipy.stats import gmean

from ..league import Problem
from . import ours, remote
from .adapters import Settings
from .cases import paired
from .environments import HESSBOOST, LIGHTGBM, PEERS
from .page import duration, table
from .problems import DEVELOPMENT
from .real import fremtpl2_counts
from .rows import Rows
from .simulation import Simulation, effect, factor, numbered
from .timing import seconds, timed
from .unseen import UNSEEN
from .worker import THREADS, worker

ROWS = 600_000
EQUAL = Settings(ours.DEPTH, ours.ROUNDS, THREADS)


def simulation(name, rows):
    return replace(DEVELOPMENT[name], rows=round(rows))(0)


def counts(folder, scale):
    case = fremtpl2_counts(folder)
    step = round(1 / scale)
    return replace(case, train=case.train[::step], y=case.y[::step])


def with_factors(rng, n, most=22):
    """The paper's normal, with three factors that move its parameters."""
    columns, mean, sigma = DEVELOPMENT["paper_normal"].recipe(rng, n)
    cover, region, make = (factor(rng, n, levels, skew=0.6) for levels in (5, 11, most))
    mean = mean + effect(region, 0.5, key=1) + effect(make, 0.5, key=2)
    factors = {"cover": cover, "region": region, "make": make}
    return columns | factors, mean, sigma * np.exp(effect(cover, 0.2, key=3))


def with_100_levels(rng, n):
    return with_factors(rng, n, most=100)


def with_50_features(rng, n):
    """The paper's normal, among 41 further features of noise."""
    columns, mean, sigma = DEVELOPMENT["paper_normal"].recipe(rng, n)
    return numbered([*columns.values(), *rng.standard_normal((41, n))]), mean, sigma


def fit(folder, scale, without=()):
    """At equal rounds and depth, against every distributional peer that is quick enough."""
    size = round(ROWS * scale)
    normal = simulation("paper_normal", size)
    peers = [own for own in PEERS if own != LIGHTGBM and own.most_rows >= ROWS]
    with ExitStack() as stack:
        workers = {
            peer: stack.enter_context(worker(peer.python()))
            for peer in peers
            if peer.name not in without
        }
        races = [
            race("normal", normal, workers),
            race("gamma", simulation("small_severity", size), workers),
            race("negative binomial", counts(folder, scale), workers),
            race("normal, with factors", Simulation("normal", size, with_factors)(0), workers),
            race("normal, 100 levels", Simulation("normal", size, with_100_levels)(0), workers),
            race("normal, depth 6", normal, workers, depth=6),
            race("normal, 50 features", Simulation("normal", size, with_50_features)(0), workers),
        ]
    ratios, rows = zip(*races, strict=True)
    mean = f"Over the first three, the geometric mean is **{gmean(ratios[:3]):.2f}** times as fast."
    return f"{table(rows)}\n\n{mean}"


def race(label, case, workers, depth=ours.DEPTH):
    train, test = remote.Prepared.of(case, "train"), Rows.of(case, "test")

    def our_turn():
        took, model = timed(lambda: ours.fit(case, **ours.FIXED | {"max_depth": depth}))
        return took, model.predict_params(case.test)

    turns = {"cgbm-lgb": our_turn} | {
        peer.name: partial(
            call, remote.time_fit, peer.fit, train, test, replace(EQUAL, depth=depth)
        )
        for peer, call in workers.items()
        if peer.takes(case)
    }
    ours.warm_up(case)
    times, losses = {}, {}
    for name, turn in turns.items():
        times[name], parameters = turn()
        losses[name] = case.losses(parameters)
    fastest = min(times.keys() - {"cgbm-lgb"}, key=times.get)
    for name in ("cgbm-lgb", fastest):  # The ratio rests on these two, so they get another turn.
        times[name] = min(times[name], turns[name]()[0])

    ratio = times[fastest] / times["cgbm-lgb"]
    row = {"problem": label, "times as fast": f"{ratio:.2f}"}
    row["our loss less the fastest peer's"] = "{:+.2g} ± {:.2g}".format(
        *paired(losses["cgbm-lgb"], losses[fastest])
    )
    return ratio, row | {
        name: f"{duration(times[name])}, {losses[name].mean():.6g}" for name in times
    }


def samples(folder, scale):
    """Splits from a sample against splits from all rows, in CPU time on one thread."""
    rows = []
    for name, problem in UNSEEN.items():
        case = replace(problem, rows=round(ROWS * scale))(0)
        ours.warm_up(case)
        times, excesses = [], []
        for on_sample in (True, False):
            start = time.process_time()
            model = ours.fit(case, **ours.FIXED, split_on_sample=on_sample, n_jobs=1)
            times.append(time.process_time() - start)
            excesses.append(f"{1000 * case.excess(model.predict_params(case.test)):.2f}")
        row = {"problem": f"`{name}`", "times as fast": f"{times[1] / times[0]:.2f}"}
        rows.append(row | {"excess loss, with a sample": excesses[0], "on all rows": excesses[1]})
    return table(rows)


def default(folder, scale):
    """The default fit on real counts, against LightGBM's own way to a size and a stopping time."""
    case = counts(folder, scale)
    tables = {"fremtpl2_counts": (case.train.rename(columns={case.exposure: "exposure"}), case.y)}
    for path in sorted(Path(folder, "league").glob("*_counts.parquet")):
        problem = Problem(path)
        learn = problem.rows[problem.rows["fold"] != problem.folds[0]]
        tables[problem.name] = learn[[*problem.features, "exposure"]], learn["y"]
    rows, ratios = [], []
    for name, (X, y) in tables.items():
        fit = partial(ours.fit, replace(case, train=X, y=y, exposure="exposure"))
        fit(n_estimators=1)
        own, theirs = timed(fit)[0], timed(partial(tuned_lightgbm, X, y))[0]
        ratios.append(theirs / own)
        row = {"problem": f"`{name}`", "rows": f"{len(X):,}", "cgbm-lgb": duration(own)}
        rows.append(row | {"LightGBM": duration(theirs), "times as fast": f"{ratios[-1]:.2f}"})
    return f"{table(rows)}\n\nThe geometric mean is **{gmean(ratios):.2f}** times as fast."


def tuned_lightgbm(X, y):
    params = {"objective": "poisson", "learning_rate": 0.05, "min_data_in_leaf": 50}
    params |= {"feature_fraction": 0.8, "num_threads": THREADS, "verbose": -1}
    w, losses = X["exposure"], {}
    data = lgb.Dataset(X.drop(columns=w.name), y / w, weight=w, free_raw_data=False)
    for leaves in (4, 16):
        own, stop = params | {"num_leaves": leaves}, [lgb.early_stopping(50, verbose=False)]
        history = lgb.cv(own, data, 10_000, nfold=5, stratified=False, callbacks=stop)
        losses[leaves, len(history["valid poisson-mean"])] = history["valid poisson-mean"][-1]
    leaves, rounds = min(losses, key=losses.get)
    return lgb.train(params | {"num_leaves": leaves}, data, rounds)


def scoring(folder, scale):
    """Scoring an array against hessboost, and the first prediction of a new process."""
    case = simulation("paper_normal", ROWS * scale)
    X, y = np.ascontiguousarray(case.train), case.y[:50_000]
    model = ours.fit(replace(case, train=X[: len(y)], y=y), **ours.FIXED)
    rows = []
    with worker(HESSBOOST.python()) as call:
        for array in (X, X.astype("float32")):
            (own,) = seconds(partial(model.predict_dist, array))
            theirs = call(remote.time_scoring, array, y, EQUAL)
            row = {"array": array.dtype.name, "cgbm-lgb": duration(own)}
            rows.append(
                row | {"hessboost": duration(theirs), "times as fast": f"{theirs / own:.2f}"}
            )
    return table(rows) + "\n\n" + cold_start(model)


def cold_start(model):
    def process(code):
        # A warm cache includes bytecode, which an installer or a variable may have turned off.
        warm = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        return partial(subprocess.run, [sys.executable, "-c", code], env=warm, check=True)

    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.cgbm"))
        load = f"import cgbm_lgb, numpy; model = cgbm_lgb.load({str(path)!r})"
        sizes = {
            n: f"{load}; model.predict(numpy.zeros({n, model.n_features_in_}))" for n in (1, 10_000)
        }
        theirs, *own = seconds(
            *map(process, ["import lightgbm, sklearn", *sizes.values()]), turns=3
        )
    return table(
        [
            {
                "rows": f"{n:,}",
                "import, load and predict": duration(took),
                "`import lightgbm, sklearn`": duration(theirs),
                "times as long": f"{took / theirs:.2f}",
            }
            for n, took in zip(sizes, own, strict=True)
        ]
    )
