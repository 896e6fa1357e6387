"""The time of every public function, from each kind of table and at each size."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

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

SMALL, PROBE = 1_000, 12_000
WIDE_ROWS, WIDE_FEATURES = 5_000, 200
LIMIT = 1.5  # Seconds. A call that the probe expects to take longer is extrapolated.
UNNOTICED = 0.01  # Seconds. No baseline counts as shorter, or one row would fill the list.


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
    pair.fit(KINDS[kind](frame[:PROBE]), policies[["ClaimNb", "ClaimTotal"]][:PROBE].to_numpy())
    return lambda n: Scene(
        KINDS[kind](frame[:n]), policies[:n], name("DrivAge"), pair.frequency_, pair, folder
    )


def clock(call, scene):
    """The seconds of a call, or NaN if it refuses one row. A quick one has a second turn."""
    try:
        times = [timed(partial(call.job, call.given(scene)))[0]]
    except ValueError:
        if len(scene.y) > 1:
            raise
        return np.nan
    if times[0] < UNNOTICED:
        times.append(timed(partial(call.job, call.given(scene)))[0])
    return min(times)


def measure(rows, folder):
    """Yield the function, the kind of table, the size, the seconds, and whether extrapolated."""
    narrow, wide = book(rows, len(FEATURES)), book(WIDE_ROWS, WIDE_FEATURES)
    for kind in KINDS:
        scene = stage(narrow, kind, folder)
        one, small, probe, large = map(scene, (1, SMALL, PROBE, rows))
        broad = stage(wide, kind, folder)(WIDE_ROWS)
        first = kind == next(iter(KINDS))
        baselines = {name: Call(job) for name, job in BASELINES.items()} if first else {}
        for name, call in (baselines | CALLS).items():
            if not first and call.takes != "table":
                continue
            if first:
                clock(call, small)  # Imports and compiling are not timed.
            yield name, kind, f"{SMALL:,} rows", (short := clock(call, small)), False
            yield name, kind, f"{WIDE_FEATURES} features", clock(call, broad), False
            if call.takes == "nothing":
                continue
            if "fit" not in (name, call.baseline):
                yield name, kind, "1 row", clock(call, one), False
            expected = short + (clock(call, probe) - short) * (rows - SMALL) / (PROBE - SMALL)
            guess = expected > LIMIT and name in CALLS
            yield name, kind, f"{rows:,} rows", expected if guess else clock(call, large), guess


def width(folder, scale):
    rows = round(ROWS * scale)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        found = pd.DataFrame(
            measure(rows, Path(scratch)), columns=["name", "kind", "at", "took", "guess"]
        ).dropna()
    found["shown"] = np.where(found["guess"], "~", "") + found["took"].map(duration)
    base = found[found["name"].isin(BASELINES)].set_index(["name", "at"])["took"]
    own = found[found["name"].isin(CALLS)].copy()
    own["baseline"] = [
        CALLS[name].times * base[CALLS[name].baseline, size]
        for name, size in zip(own["name"], own["at"], strict=True)
    ]
    own["ratio"] = own["took"] / own["baseline"].clip(lower=UNNOTICED)
    worst = own.sort_values("ratio", ascending=False).drop_duplicates("name").head(5)
    sizes = ["1 row", f"{SMALL:,} rows", f"{rows:,} rows", f"{WIDE_FEATURES} features"]
    return (
        table([worst_row(cell) for cell in worst.itertuples()])
        + f"\n\n<details><summary>Every function, from {' / '.join(KINDS)}</summary>\n\n"
        + table(
            [times_row(name, cells, sizes) for name, cells in found.groupby("name", sort=False)]
        )
        + "\n\n</details>"
    )


def worst_row(cell):
    call = CALLS[cell.name]
    row = {"function": f"`{cell.name}`", "from": cell.kind, "size": cell.at, "time": cell.shown}
    baseline = f"{call.times} of {call.baseline}: {duration(cell.baseline)}"
    return row | {"baseline": baseline, "ratio": f"{cell.ratio:.0f}"}


def times_row(name, cells, sizes):
    row = {"function": f"`{name}`" if name in CALLS else f"baseline: {name}"}
    return row | {size: " / ".join(cells["shown"][cells["at"] == size]) for size in sizes}
