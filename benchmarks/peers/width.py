"""The time of every public function, from each kind of table and at each size."""

import gc
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

from . import ours
from .calls import BASELINES, CALLS, Call, Scene
from .page import duration, table
from .speed import ROWS
from .timing import timed

LEARN_ROWS = 12_000
WIDE_ROWS, WIDE_FEATURES = 2_000, 200
SLOW = 1.0  # Seconds. The kind of table is lost in a longer call, so only the first is tried.
UNNOTICED = 0.01  # Seconds. No baseline counts as shorter, or single rows would fill the list.


def levels(frame):
    return frame.select_dtypes("category").columns


KINDS = {
    "categories": lambda X: X,
    "strings": lambda X: X.astype(dict.fromkeys(levels(X), str)),
    "Polars": pl.from_pandas,
    "NumPy": lambda X: X.assign(**{c: X[c].cat.codes for c in levels(X)}).to_numpy(float),
}


def book(rows, features):
    policies = cg.datasets.simulate_motor(rows, random_state=0).policies
    noise = np.random.default_rng(0).standard_normal((rows, features - len(FEATURES)))
    columns = policies[[*FEATURES, "Exposure", "ClaimNb", "ClaimTotal"]]
    return columns.join(pd.DataFrame(noise).add_prefix("noise"))


def stage(policies, kind, folder):
    """Fit the models on one kind of table, and return a function from rows to a ``Scene``."""
    frame = policies.drop(columns=["ClaimNb", "ClaimTotal"])
    name = frame.columns.get_loc if kind == "NumPy" else str
    settings = ours.FIXED | {"verbose": False, "random_state": 0}
    if kind == "NumPy":
        settings["categorical_feature"] = list(map(name, levels(frame)))
    counts = cg.CGBMRegressor("negative_binomial", exposure=name("Exposure"), **settings)
    pair = cg.FrequencySeverity(counts, cg.CGBMRegressor("gamma", **settings))
    pair.fit(
        KINDS[kind](frame[:LEARN_ROWS]), policies[["ClaimNb", "ClaimTotal"]][:LEARN_ROWS].to_numpy()
    )
    return lambda n: Scene(
        KINDS[kind](frame[:n]), policies[:n], name("DrivAge"), pair.frequency_, pair, folder
    )


def clock(call, scene):
    """The seconds of a call, or NaN if it refuses one row. A quick one has a second turn."""

    def turn():
        return timed(partial(call.job, call.given(scene)))[0]

    try:
        took = turn()
    except ValueError:
        if len(scene.y) > 1:
            raise
        return np.nan
    return min(took, turn()) if took < 5 * UNNOTICED else took


class Cell(NamedTuple):
    name: str
    kind: str
    size: str
    took: float
    baseline: float


def measure(scenes, size):
    """Yield a cell for each function and kind of table, at one size."""
    # A full collection of all the libraries' objects would add 0.2 s to whichever call it hit.
    gc.collect()
    gc.freeze()
    first = next(iter(scenes.values()))
    rows, features = first.features.shape
    baseline = cache(lambda name: max(clock(Call(BASELINES[name]), first), UNNOTICED))
    for name, call in CALLS.items():
        if rows == 1 and (call.baseline == "fit" or call.takes == "nothing"):
            continue
        if rows > WIDE_ROWS and call.takes == "nothing":
            continue
        times = call.times * (features + 1 if call.per_feature else 1)
        for kind, scene in scenes.items():
            took = clock(call, scene)
            if not np.isnan(took):
                yield Cell(name, kind, size, took, times * baseline(call.baseline))
            if call.takes != "table" or took > SLOW:
                break


def width(folder, scale):
    rows = round(ROWS * scale)
    narrow, wide = book(rows, len(FEATURES)), book(WIDE_ROWS, WIDE_FEATURES)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        stages = {kind: stage(narrow, kind, Path(scratch)) for kind in KINDS}
        list(measure({"NumPy": stages["NumPy"](1_000)}, "to import and compile"))
        cells = []
        for n, size in {1: "1 row", 1_000: "1,000 rows", rows: f"{rows:,} rows"}.items():
            cells += measure({kind: scene(n) for kind, scene in stages.items()}, size)
        scenes = {kind: stage(wide, kind, Path(scratch))(WIDE_ROWS) for kind in KINDS}
        cells += measure(scenes, f"{WIDE_FEATURES} features")
    # Every time is for whoever hunts a slow call. The page gets only the worst.
    print(f"Milliseconds, from {' / '.join(KINDS)}:\n\n{every_time(cells)}\n", file=sys.stderr)
    return worst_five(cells)


def worst_five(cells):
    rows = {}
    for cell in sorted(cells, key=lambda cell: cell.baseline / cell.took):
        row = {"function": f"`{cell.name}`", "from": cell.kind, "size": cell.size}
        row |= {"time": duration(cell.took), "baseline": duration(cell.baseline)}
        rows.setdefault(cell.name, row | {"ratio": f"{cell.took / cell.baseline:.1f}"})
    return table(list(rows.values())[:5])


def every_time(cells):
    times = {name: {} for name in CALLS}
    for cell in cells:
        times[cell.name].setdefault(cell.size, []).append(f"{float(f'{1000 * cell.took:.2g}'):g}")
    return table(
        [
            {"function": f"`{name}`"} | {size: " / ".join(each) for size, each in own.items()}
            for name, own in times.items()
        ]
    )
